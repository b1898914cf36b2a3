"""Records that are of no built-in type."""

import functools
import pickle
import sys
import types
from collections.abc import Callable, Mapping
from typing import Any

BUILT_IN_TYPES: tuple[type[Any], ...] = (int, float, bytes, tuple, list)


def dumps(record: object, first_choice: Callable[[object], bytes] = pickle.dumps) -> bytes:
    """Plain pickle names a class, and cloudpickle copies it. So that is the second choice."""
    try:
        return first_choice(record)
    except (pickle.PicklingError, AttributeError, TypeError):
        from plimsoll import _cloud

    try:
        return _cloud.dumps(record)
    except Exception as error:
        raise TypeError(
            f"a record of type {type(record).__name__} cannot be pickled ({error}); "
            "convert it to something that can, such as a list or a dict"
        ) from None


def plain(value: Any, is_row: bool) -> object:
    """The value in built-in types, for a key or an output file. Failing that, the value."""
    if isinstance(value, str):
        return str.__str__(value)
    if is_row and isinstance(value, tuple) and hasattr(value, "_fields"):
        return dict(zip(value._fields, value, strict=True))
    for built_in in BUILT_IN_TYPES:
        if isinstance(value, built_in):
            return built_in(value)
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(type(value), "__dataclass_fields__"):
        import dataclasses

        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    numpy = sys.modules.get("numpy")
    # NumPy's times would become bare numbers.
    if numpy and isinstance(value, (numpy.generic, numpy.ndarray)) and value.dtype.kind in "biufU":
        return value.tolist()
    return value


def make_code(
    make: Callable[..., types.CodeType], arguments: tuple[object, ...], filename: str
) -> types.CodeType:
    return make(*arguments).replace(co_filename=filename)


def make_cached(function: Callable[..., object], parameters: dict[str, Any]) -> object:
    return functools.lru_cache(**parameters)(function)
