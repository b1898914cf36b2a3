"""Where jobs run, and with what."""

import atexit
import os
import threading
from collections.abc import Mapping, Sequence
from types import TracebackType
from typing import NamedTuple

from plimsoll import _native
from plimsoll._functions import Needs

is_in_worker = False
# In the order of their opening.
open_sessions: list["Session"] = []


class BadRecord(NamedTuple):
    """A record that a job has set aside."""

    file: str
    line: int | None
    cause: str
    record: str
    """Its first 1,000 bytes."""


class Session:
    """The settings and the workers that jobs use. `session` makes one."""

    def __init__(self, settings: dict[str, object], python: str | None) -> None:
        from plimsoll._launch import find_executable

        if is_in_worker:
            raise RuntimeError(
                "a function cannot run a job of its own; if a module runs one when it is imported, "
                "put that under `if __name__ == '__main__':`"
            )
        _native.set_executable(find_executable())
        self._native = _native.Session(settings)
        self._python = python
        self._thread: threading.Thread | None = threading.current_thread()

    @property
    def bad_records(self) -> list[BadRecord]:
        """The records that this session's jobs have set aside, under `max_bad_records`."""
        return [BadRecord(*fields) for fields in self._native.bad_records()]

    def close(self) -> None:
        """Ends the workers. Later jobs run in the session that was open before this one."""
        self._close(is_finished=True)

    def _close(self, is_finished: bool) -> None:
        if self in open_sessions:
            open_sessions.remove(self)
        self._native.close(is_finished)

    def _start(self, node: _native.Node, sink: _native.Sink, needs: Needs) -> _native.Results:
        from plimsoll._launch import launch

        return self._native.start(node, sink, launch(needs, self._python))

    def __enter__(self) -> "Session":
        self._thread = threading.current_thread()
        if self not in open_sessions:
            open_sessions.append(self)
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self._close(is_finished=error is None)


def session(
    *,
    memory: str | int | None = None,
    cores: int | None = None,
    nodes: str | Sequence[str] | None = None,
    secret_file: str | os.PathLike[str] | None = None,
    slurm: bool = False,
    resume: bool | None = None,
    work_dir: str | os.PathLike[str] | None = None,
    max_bad_records: int = 0,
    env: Mapping[str, str] | None = None,
    python: str | None = None,
    name: str | None = None,
    quiet: bool = False,
) -> Session:
    """Sets how the jobs that follow run, up to the end of the `with` block if there is one.

    What is left out comes from the `PLIMSOLL_*` variables and the config file, as for the command.

    Args:
        memory: The most that jobs and their workers use on this machine, such as "2G".
        cores: How many tasks run at once on this machine.
        nodes: Task servers, each as "host" or "host:port".
        secret_file: The cluster's secret.
        slurm: Start a task server on each node of this Slurm allocation.
        resume: True goes on from the work that an earlier run has saved, and False discards it.
            With None, a job that finds such work is refused.
        work_dir: Where finished work is kept, so that other nodes can resume from it.
        max_bad_records: How many records each step may set aside, where they cannot be read or a
            function raises an exception. `Session.bad_records` lists them.
        env: Variables for the workers.
        python: The interpreter that runs the workers, where nodes have it elsewhere.
        name: What `plimsoll jobs` and the live page call the jobs.
        quiet: Show no progress and no summary.

    >>> with session(memory="256M", cores=1):
    ...     from_items(range(4)).map(str).collect()
    ['0', '1', '2', '3']
    """
    for setting, number in (("cores", cores), ("max_bad_records", max_bad_records)):
        if number is not None and (not isinstance(number, int) or number < 0):
            raise ValueError(f"{setting} must be a whole number, not {number!r}")
    settings: dict[str, object] = {
        "memory": None if memory is None else str(memory),
        "cores": cores,
        "nodes": [nodes] if isinstance(nodes, str) else list(nodes or ()),
        "secret_file": secret_file,
        "slurm": bool(slurm),
        "resume": None if resume is None else bool(resume),
        "work_dir": work_dir,
        "max_bad_records": max_bad_records,
        "env": list((env or {}).items()),
        "name": name,
        "quiet": bool(quiet),
    }
    new = Session(settings, python)
    for earlier in open_sessions:
        if earlier._thread in (new._thread, None):
            earlier._native.end_idle_workers()
    open_sessions.append(new)
    return new


def current() -> Session:
    """The last that this thread has opened, or else the main thread, or else the default one."""
    for thread in (threading.current_thread(), threading.main_thread(), None):
        for each in reversed(open_sessions.copy()):
            if each._thread is thread:
                return each
    default = session()
    default._thread = None
    return default


@atexit.register
def close_all() -> None:
    while open_sessions:
        open_sessions[-1]._close(is_finished=False)


# A forked process has none of the sessions' threads.
os.register_at_fork(after_in_child=open_sessions.clear)
