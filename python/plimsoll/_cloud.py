"""Cloudpickle, with what it lacks for functions in a job."""

import functools
import io
import types
from collections.abc import Collection
from typing import Any

import cloudpickle

from plimsoll import _classes
from plimsoll._records import make_cached, make_code

CACHED_FUNCTION = type(functools.cache(len))


class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    by_number: Collection[type]

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, types.CodeType):
            # Tracebacks need the name of the source file, which cloudpickle leaves out.
            make, arguments = self.dispatch_table[types.CodeType](value)
            return make_code, (make, arguments, value.co_filename)
        if isinstance(value, type) and value in self.by_number:
            return _classes.find, (_classes.number_of(value),)
        is_cached = isinstance(value, CACHED_FUNCTION)
        if is_cached and (value.__module__ == "__main__" or "<locals>" in value.__qualname__):
            return make_cached, (value.__wrapped__, value.cache_parameters())
        if isinstance(value, functools.cached_property):
            # Before Python 3.12 it holds a lock.
            return functools.cached_property, (value.func,), {"attrname": value.attrname}
        return super().reducer_override(value)


def dumps(value: object, by_number: Collection[type] = ()) -> bytes:
    file = io.BytesIO()
    pickler = Pickler(file)
    pickler.by_number = by_number
    pickler.dump(value)
    return file.getvalue()
