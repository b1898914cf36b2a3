"""Packs a user's functions and items for the workers."""

import io
import pickle
import time
import types
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

from plimsoll import _native, _records

if TYPE_CHECKING:
    from plimsoll._identity import Walk

# A module that was saved later than this may differ from the one that the program has loaded.
STARTED = time.time()


class Needs(NamedTuple):
    """What a worker must have to run a dataset's functions and to read its records."""

    classes: tuple[tuple[type, int], ...] = ()
    """Each with the identity that it had when a call was given it."""
    imported: frozenset[str] = frozenset()

    @staticmethod
    def of(walk: "Walk") -> "Needs":
        from plimsoll._identity import Walk

        classes = [(cls, Walk().identity(cls)) for cls in walk.classes]
        return Needs(tuple(classes), frozenset(walk.imported))

    def with_those_of(self, others: Iterable["Needs"]) -> "Needs":
        classes, imported = self
        for other in others:
            classes, imported = classes + other.classes, imported | other.imported
        return Needs(tuple(dict.fromkeys(classes)), imported)


class Packer:
    """Packs the arguments of one call, and gathers their needs."""

    def __init__(self) -> None:
        self.needs: list[Needs] = []

    def function(self, function: Callable[..., Any]) -> _native.Function:
        """It is packed now, so a later change of a variable that it uses does not reach it."""
        from plimsoll import _cloud
        from plimsoll._identity import Walk

        if not callable(function):
            raise TypeError(f"expected a function, but got {function!r}")
        walk = Walk()
        identity = walk.identity(function)
        try:
            code = _cloud.dumps(function, by_number=walk.classes)
            for cls in walk.classes:
                _cloud.dumps(cls)
        except Exception as error:
            raise not_picklable(function, error) from error
        self.needs.append(Needs.of(walk))
        return _native.Function(identity, code)

    def key(
        self, key: Callable[..., Any] | str | int | None
    ) -> _native.Function | str | int | None:
        if key is None or (isinstance(key, (str, int)) and not isinstance(key, bool)):
            return key
        if not callable(key):
            raise TypeError(
                f"expected a function, a field's name, an index or None, but got {key!r}; "
                "for several fields, give a function that returns a tuple"
            )
        return self.function(key)


def not_picklable(function: Callable[..., Any], error: Exception) -> TypeError:
    name = getattr(function, "__qualname__", type(function).__name__)
    variable = culprit(function)
    cause = f"it uses `{variable}`, which cannot be pickled" if variable else "it cannot be pickled"
    return TypeError(
        f"{name} cannot be sent to a worker: {cause} ({error}). Make such a thing, for example a "
        "file, a lock or a connection, in the worker: give a class in place of the function, make "
        "the thing in its __init__, and use it in its __call__"
    )


def culprit(function: Callable[..., Any]) -> str | None:
    """The name of a variable that the function uses and that does not pickle."""
    import inspect

    from plimsoll import _cloud

    if not inspect.isfunction(function):
        return None
    variables = inspect.getclosurevars(function)
    for name, value in {**variables.globals, **variables.nonlocals}.items():
        try:
            _cloud.dumps(value)
        except Exception:
            return name
    return None


class ItemPickler:
    """Pickles the items that are of no built-in type, and notes their classes and functions."""

    def __init__(self) -> None:
        self.needs = Needs()
        self.has_pickled = False
        self.named: dict[object, None] = {}

    def dumps(self, item: object) -> bytes:
        self.has_pickled = True
        return _records.dumps(item, self.dumps_and_note)

    def dumps_and_note(self, item: object) -> bytes:
        file = io.BytesIO()
        NotingPickler(file, self.named).dump(item)
        return file.getvalue()

    def identity(self) -> int | None:
        from plimsoll._identity import Walk

        if not self.has_pickled:
            return None
        walk = Walk()
        identity = walk.identity(list(self.named))
        self.needs = Needs.of(walk)
        return identity


class NotingPickler(pickle.Pickler):
    def __init__(self, file: io.BytesIO, named: dict[object, None]) -> None:
        super().__init__(file)
        self.named = named

    def reducer_override(self, value: object) -> Any:
        if isinstance(value, type):
            self.named[value] = None
        elif isinstance(value, types.FunctionType):
            self.named[value] = None
            if value.__module__ == "__main__":
                raise pickle.PicklingError("a worker has no such function, so it must be copied")
        return NotImplemented
