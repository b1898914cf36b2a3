"""What a function does, as a hash that is the same in every run of its program.

Saved work is used again only where the hashes of its functions are as before. A pickle will not do
for this: it holds line numbers, the ids of classes, and sets in an order that changes. So this
walks what a function refers to, and leaves those out. Installed packages count only by name.
"""

import copyreg
import dis
import hashlib
import os
import re
import sys
import types
from collections.abc import Iterable, Iterator
from typing import Any

from plimsoll import _modules

SCALARS = frozenset({type(None), bool, int, float, complex, str, bytes})
CODE_FIELDS = (
    *("co_code", "co_consts", "co_exceptiontable", "co_flags"),
    *("co_names", "co_varnames", "co_freevars", "co_cellvars"),
    *("co_argcount", "co_posonlyargcount", "co_kwonlyargcount"),
)
# What a class holds that changes nothing, or that Python adds as the class is used.
IGNORED_ATTRIBUTES = frozenset(
    ["__dict__", "__weakref__", "__firstlineno__", "__slotnames__", "_abc_impl"]
)
# An environment variable that a module's source reads.
VARIABLE = rb"(?:environ|getenv)\W+(?:get\W+)?(\w+)"


class Walk:
    """Hashes objects, and notes what a worker needs for them."""

    def __init__(self) -> None:
        self.classes: dict[type, None] = {}
        """Those that a worker cannot import, each once and in the order found."""
        self.imported: set[str] = set()
        self.uses_own_module = False
        self.reads_environment = False
        self.texts: set[str] = set()
        """Strings in the code, any of which may name a variable."""
        self.hash = hashlib.blake2b(repr(sys.version_info[:2]).encode(), digest_size=16)
        # Each object is held, so that no other gets its id.
        self.seen: dict[int, tuple[int, object]] = {}

    def identity(self, root: object) -> int:
        try:
            self.add(root)
        except RecursionError:
            self.hash.update(os.urandom(16))
        if self.uses_own_module or any(map(_modules.is_own, self.imported)):
            sources = _modules.own_sources(self.imported)
            self.add([(name, source.text) for name, source in sources.items()])
            for source in sources.values():
                self.add_variables(map(bytes.decode, re.findall(VARIABLE, source.text)))
        if self.reads_environment:
            self.add_variables(self.texts)
        return int.from_bytes(self.hash.digest(), "little")

    def add_variables(self, names: Iterable[str]) -> None:
        self.add([(name, os.environ[name]) for name in sorted(set(names) & set(os.environ))])

    def write(self, text: str) -> None:
        self.hash.update(text.encode("utf-8", "surrogatepass") + b"\0")

    def add_all(self, kind: str, objects: Iterable[object]) -> None:
        self.write(kind)
        for each in objects:
            self.add(each)
        self.write("end")

    def add(self, value: Any) -> None:
        kind = type(value)
        if kind is bytes or kind is bytearray:
            self.write(f"{kind.__name__} {len(value)}")
            self.hash.update(value)
        elif kind is int:
            self.write(hex(value))
        elif kind in SCALARS:
            self.write(repr(value))
        elif kind is tuple:
            self.add_sequence("tuple", value)
        elif id(value) in self.seen:
            self.write(f"again {self.seen[id(value)][0]}")
        else:
            self.seen[id(value)] = (len(self.seen), value)
            self.add_object(value)

    def add_sequence(self, kind: str, items: list[Any] | tuple[Any, ...]) -> None:
        # A large table of plain values is hashed in one step.
        if set(map(type, items)) <= {str, float, bool, type(None)}:
            self.write(f"{kind} {items!r}")
        else:
            self.add_all(kind, items)

    def add_object(self, value: Any) -> None:
        kind = type(value)
        if kind is list:
            self.add_sequence("list", value)
        elif kind is dict or kind is types.MappingProxyType:
            self.add_sequence("keys", list(value))
            self.add_sequence("values", list(value.values()))
        elif kind is set or kind is frozenset:
            self.add_sequence("set", sorted(value, key=repr))
        elif kind is types.CodeType:
            self.add_code(value)
        elif isinstance(value, types.ModuleType):
            self.uses_own_module |= _modules.is_own(value.__name__)
            self.write(f"module {value.__name__}")
        elif (kind is types.FunctionType or isinstance(value, type)) and is_installed(value):
            self.write(f"installed {value.__module__} {value.__qualname__}")
        elif kind is types.FunctionType:
            self.add_function(value)
        elif isinstance(value, type):
            self.add_class(value)
        elif kind is staticmethod or kind is classmethod:
            self.add_all(kind.__name__, [value.__func__])
        elif kind is property:
            self.add_all("property", [value.fget, value.fset, value.fdel])
        else:
            self.add_instance(value)

    def add_code(self, code: types.CodeType) -> None:
        self.imported.update(operands(code, "IMPORT_NAME"))
        self.uses_own_module |= not {"import_module", "__import__"}.isdisjoint(code.co_names)
        self.reads_environment |= not {"environ", "getenv"}.isdisjoint(code.co_names)
        self.texts.update(constant for constant in code.co_consts if isinstance(constant, str))
        self.add_all("code", [getattr(code, field, None) for field in CODE_FIELDS])

    def add_function(self, function: types.FunctionType) -> None:
        code, namespace = function.__code__, function.__globals__
        # An import inside a module of a package may be relative, so its name does not tell.
        is_in_package = bool(namespace.get("__package__"))
        self.uses_own_module |= is_in_package and any(operands(code, "IMPORT_NAME", "IMPORT_FROM"))
        names = sorted(
            name for name in set(operands(code, "LOAD_GLOBAL", "LOAD_NAME")) if name in namespace
        )
        parts = [code, function.__defaults__, function.__kwdefaults__, vars(function)]
        self.add_all(f"function {function.__name__}", [*parts, function.__doc__])
        self.texts.update(namespace[name] for name in names if isinstance(namespace[name], str))
        self.add_all("globals", [(name, namespace[name]) for name in names])
        self.add_all("closure", map(content, function.__closure__ or ()))

    def add_class(self, cls: type) -> None:
        outermost = getattr(sys.modules["__main__"], cls.__qualname__.partition(".")[0], None)
        if cls.__module__ == "__main__" or "<locals>" in cls.__qualname__:
            self.classes[cls] = None
        if cls.__module__ == "__main__" and isinstance(outermost, type):
            self.classes[outermost] = None
        members = [item for item in vars(cls).items() if item[0] not in IGNORED_ATTRIBUTES]
        self.add_all(f"class {cls.__qualname__}", [type(cls), *cls.__bases__, *members])

    def add_instance(self, value: Any) -> None:
        try:
            reduce = copyreg.dispatch_table.get(type(value))
            reduced = reduce(value) if reduce else value.__reduce_ex__(4)
        except Exception:
            # What does not pickle, such as a lock, is made anew by the module that holds it.
            self.uses_own_module = True
            self.add_all("object", [type(value), getattr(value, "__dict__", None)])
            return
        if isinstance(reduced, str):
            self.uses_own_module |= _modules.is_own(getattr(value, "__module__", None) or "")
            module = getattr(value, "__module__", None)
            self.add_all(f"global {module} {reduced}", [getattr(value, "__wrapped__", None)])
            return
        # The fourth and fifth are iterators over its items.
        parts = [*reduced[:3], *(list(items or ()) for items in reduced[3:5])]
        if isinstance(value, types.MethodType):
            parts.append(value.__func__)
        self.add_all("object", parts)


def is_installed(named: type | types.FunctionType) -> bool:
    """Whether it is found by its name in a module that is not the user's."""
    module = named.__module__ or ""
    if _modules.is_own(module):
        return False
    found: object = sys.modules.get(module)
    for name in named.__qualname__.split("."):
        found = getattr(found, name, None)
    return found is named or module == "builtins"


def operands(code: types.CodeType, *operations: str) -> Iterator[str]:
    """The names that these operations take, also in the functions inside `code`."""
    for instruction in dis.get_instructions(code):
        if instruction.opname in operations:
            yield instruction.argval
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from operands(constant, *operations)


def content(cell: types.CellType) -> object:
    try:
        return cell.cell_contents
    except ValueError:
        return None
