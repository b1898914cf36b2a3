"""A worker's side of things. The loop is in Rust, and calls the functions here."""

import gc
import importlib.machinery
import importlib.util
import io
import os
import pickle
import sys
from collections.abc import Callable, Mapping, Sequence
from types import ModuleType
from typing import Any

from plimsoll import _classes, _modules, _native, _session

SHOWN_CHARACTERS = 1000


def main() -> None:
    pipes = _native.WorkerPipes()
    _session.is_in_worker = True
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)
    enable_fault_handler()
    sys.meta_path.insert(0, FINDER)
    _native.serve(pipes, sys.modules[__name__])


def enable_fault_handler() -> None:
    """After a segfault, the job's error then shows where Python was."""
    import faulthandler

    faulthandler.enable(all_threads=False)


class ShippedFinder:
    """Imports the user's own modules from the source that came with the job."""

    def __init__(self) -> None:
        self.sources: dict[str, _modules.Source] = {}

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        source = self.sources.get(name)
        if source is None:
            return None
        is_file = source.path.endswith(".py")
        folder = os.path.dirname(source.path) if is_file else source.path
        return importlib.util.spec_from_file_location(
            name,
            source.path,
            loader=ShippedLoader(name, source),
            submodule_search_locations=[folder] if source.is_package else None,
        )


class ShippedLoader(importlib.machinery.SourceFileLoader):
    def __init__(self, name: str, source: _modules.Source) -> None:
        super().__init__(name, source.path)
        self.text = source.text

    def get_data(self, path: str) -> bytes:
        return self.text if path == self.path else super().get_data(path)

    def path_stats(self, path: str) -> Mapping[str, Any]:
        raise OSError("shipped source has no cached bytecode")


FINDER = ShippedFinder()


class Objects:
    """The one object of each class that stands for a function. They last from job to job."""

    def __init__(self) -> None:
        self.by_class: dict[type, Callable[..., Any]] = {}
        self.used_in_job: set[type] = set()

    def of(self, cls: type) -> Callable[..., Any]:
        self.used_in_job.add(cls)
        if cls not in self.by_class:
            # A new model takes the room of those that only earlier jobs have used.
            for earlier in self.by_class.keys() - self.used_in_job:
                del self.by_class[earlier]
            gc.collect()
            self.by_class[cls] = cls()
        return self.by_class[cls]


OBJECTS = Objects()


def prepare(setup: bytes) -> None:
    """Starts a job."""
    path, FINDER.sources, classes = pickle.loads(setup)
    sys.path[:] = dict.fromkeys([*filter(os.path.exists, path), *sys.path])
    OBJECTS.used_in_job.clear()
    if _classes.load(classes):
        OBJECTS.by_class.clear()


def load(code: bytes) -> Callable[..., Any]:
    """A class whose objects can be called is made once. Any other class is called like `int`."""
    function: Callable[..., Any] = pickle.loads(code)
    if isinstance(function, type) and any("__call__" in vars(base) for base in function.__mro__):
        return OBJECTS.of(function)
    return function


def attribute(record: object, field: str | int) -> object:
    """The field of a record that has no such item, as of a dataclass or a named tuple."""
    if isinstance(field, str) and not isinstance(record, (dict, str, bytes, list)):
        value = getattr(record, field, attribute)
        if not callable(value):
            return value
    raise LookupError(
        f"a record of type {type(record).__name__} has no field {field!r}; "
        "if some records lack it, give a function that returns a default"
    )


def describe(error: BaseException, arguments: list[object]) -> str:
    """What went wrong, on the first line, and then the frames of the user's code."""
    import traceback

    summary = traceback.TracebackException.from_exception(error)
    frames = [
        frame for frame in summary.stack if not frame.filename.startswith(_modules.PACKAGE_FOLDER)
    ]
    is_about_json = type(error).__name__ == "JSONDecodeError" and not arguments
    if is_about_json and all(
        frame.filename.startswith(_modules.STANDARD_LIBRARY) for frame in frames
    ):
        return f"not valid JSON: {error}"
    summary.stack = traceback.StackSummary.from_list(frames)
    lines = [f"{type(error).__name__}: {error}".rstrip(": ")]
    if frames:
        lines += [f"  {line}" for line in "".join(summary.format()).splitlines()]
    if isinstance(error, ModuleNotFoundError):
        host = os.uname().nodename
        lines.append(f"  hint: install {error.name} for {sys.executable} on {host}")
    lines += [f"  argument: {shown(argument)}" for argument in arguments]
    return "\n".join(lines).encode(errors="backslashreplace").decode()


def shown(value: object) -> str:
    try:
        text = repr(value)
    except Exception:
        text = f"<{type(value).__name__}>"
    return text if len(text) <= SHOWN_CHARACTERS else text[:SHOWN_CHARACTERS] + "..."


def flush() -> None:
    sys.stdout.flush()
    sys.stderr.flush()
