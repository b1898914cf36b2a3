"""The user's own modules, which travel to workers as source. Installed ones do not travel."""

import functools
import importlib.util
import os
import re
import sys
from collections.abc import Iterable, Iterator
from typing import NamedTuple

PACKAGE_FOLDER = os.path.dirname(__file__) + os.sep
STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
INSTALL_FOLDERS = (f"{os.sep}site-packages{os.sep}", f"{os.sep}dist-packages{os.sep}")
# A parser would take many times as long, and a match that is no import does no harm.
IMPORT = (
    r"(?m)(?:^|[;:])[ \t]*(?:from[ \t]+(\w+)[\w.]*[\s\\]+import|import[ \t]((?:\\\r?\n|[^\n;#])+))"
)


class Source(NamedTuple):
    path: str
    is_package: bool
    text: bytes


def is_own_path(path: str) -> bool:
    if path.startswith((STANDARD_LIBRARY, PACKAGE_FOLDER)):
        return False
    return not any(folder in path for folder in INSTALL_FOLDERS)


def is_own(module_name: str) -> bool:
    """Whether the user may edit this module, which need not be imported yet."""
    return module_name == "__main__" or bool(own_roots(module_name.partition(".")[0]))


def own_roots(top_name: str) -> list[str]:
    """The file or the folders of a top-level module, if it is the user's own."""
    if top_name in sys.builtin_module_names or top_name in ("__main__", ""):
        return []
    try:
        spec = importlib.util.find_spec(top_name)
    except (ImportError, ValueError):
        return []
    if spec is None:
        return []
    roots = list(spec.submodule_search_locations or [spec.origin or ""])
    is_source = spec.submodule_search_locations is not None or roots[0].endswith(".py")
    return [root for root in roots if is_source and is_own_path(root + os.sep)]


def own_sources(imported: Iterable[str]) -> dict[str, Source]:
    """The own modules that are loaded or named in `imported`, and all that those import."""
    loaded = {name for name in list(sys.modules) if "." not in name} - sys.stdlib_module_names
    pending = loaded | {name.partition(".")[0] for name in imported}
    seen, sources = set(), {}
    while pending:
        top_name = pending.pop()
        seen.add(top_name)
        for root in own_roots(top_name):
            for name, path in files_under(top_name, root):
                is_package = os.path.isdir(path) or path.endswith("__init__.py")
                text, imports = read(path, os.stat(path).st_mtime_ns)
                sources[name] = Source(path, is_package, text)
                pending |= imports - seen
    return dict(sorted(sources.items()))


def files_under(name: str, path: str) -> Iterator[tuple[str, str]]:
    """Each module with its file. A package that has no `__init__.py` is given with its folder."""
    if not os.path.isdir(path):
        if os.path.isfile(path):
            yield name, path
        return
    initial = os.path.join(path, "__init__.py")
    inner: list[tuple[str, str]] = []
    for entry in os.scandir(path):
        stem = entry.name.removesuffix(".py")
        is_module = entry.is_dir(follow_symlinks=False) or entry.name.endswith(".py")
        if is_module and stem.isidentifier() and stem not in ("__init__", "__pycache__"):
            inner.extend(files_under(f"{name}.{stem}", entry.path))
    if os.path.exists(initial):
        yield name, initial
    elif inner:
        yield name, path
    yield from inner


@functools.lru_cache(maxsize=4096)
def read(path: str, modified: int) -> tuple[bytes, frozenset[str]]:
    """A module's source, and the top-level modules that it imports. `modified` renews the cache."""
    if os.path.isdir(path):
        return b"", frozenset()
    with open(path, "rb") as file:
        text = file.read()
    names = []
    for after_from, after_import in re.findall(IMPORT, text.decode(errors="replace")):
        names += [after_from] if after_from else re.findall(r"(?:^|,)[\s\\]*(\w+)", after_import)
    return text, frozenset(names)
