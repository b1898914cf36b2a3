"""A MapReduce engine that stays inside its memory.

Read a dataset, chain calls on it, and end with a sink, which runs the job:

>>> import plimsoll
>>> lines = plimsoll.from_items(["tide ebb tide", "ebb tide"])
>>> lines.flat_map(str.split).count_by().collect()
[('ebb', 2), ('tide', 3)]
"""

from plimsoll._counter import Counter, counter
from plimsoll._dataset import Dataset
from plimsoll._errors import JobError
from plimsoll._native import VERSION as __version__
from plimsoll._session import BadRecord, Session, session
from plimsoll._sources import (
    from_items,
    read_csv,
    read_files,
    read_jsonl,
    read_lines,
    read_parquet,
)

__all__ = [
    "BadRecord",
    "Counter",
    "Dataset",
    "JobError",
    "Session",
    "__version__",
    "counter",
    "from_items",
    "read_csv",
    "read_files",
    "read_jsonl",
    "read_lines",
    "read_parquet",
    "session",
]
