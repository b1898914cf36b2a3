"""Cloudpickle, but with the names of source files, which tracebacks need and it leaves out."""

import io
import types
from typing import Any

import cloudpickle

from plimsoll._records import make_code


class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: object) -> Any:
        if isinstance(value, types.CodeType):
            make, arguments = self.dispatch_table[types.CodeType](value)
            return make_code, (make, arguments, value.co_filename)
        return super().reducer_override(value)


def dumps(value: object) -> bytes:
    file = io.BytesIO()
    Pickler(file).dump(value)
    return file.getvalue()
