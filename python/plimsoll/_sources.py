"""Where datasets start.

An input is a file, a folder, a glob or a URL, or a list of them. Files are read in the order of
their names, and compressed ones are decoded.
"""

import os
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias, TypeVar

from plimsoll import _native
from plimsoll._dataset import Dataset, Path
from plimsoll._functions import ItemPickler, Needs, Packer

T = TypeVar("T")
Inputs: TypeAlias = Path | Iterable[Path]


def locations(inputs: Inputs) -> list[str]:
    if isinstance(inputs, (str, bytes, os.PathLike)):
        return [os.fsdecode(inputs)]
    return [os.fsdecode(each) for each in inputs]


def read_lines(inputs: Inputs) -> Dataset[str]:
    """The lines of UTF-8 text, without their ends."""
    return Dataset(_native.Node.files("lines", locations(inputs), None, 0), Needs())


def read_jsonl(inputs: Inputs) -> Dataset[Any]:
    """What `json.loads` makes of each line. Blank lines are passed over."""
    return Dataset(_native.Node.files("jsonl", locations(inputs), None, 0), Needs())


def read_csv(
    inputs: Inputs, *, separator: str | None = None, skip_lines: int = 0
) -> Dataset[dict[str, str]]:
    """A dict for each row, from the header's names to strings, as `csv.DictReader` gives.

    The header shows whether commas, semicolons or tabs separate the cells, unless `separator` says.
    `skip_lines` drops the lines above the header, such as a title.
    """
    if separator is not None and (len(separator) != 1 or not separator.isascii()):
        raise ValueError(f"a separator is one ASCII character, not {separator!r}")
    byte = None if separator is None else ord(separator)
    return Dataset(_native.Node.files("csv", locations(inputs), byte, skip_lines), Needs())


def read_files(inputs: Inputs) -> Dataset[tuple[str, bytes]]:
    """The path of each file, and its bytes as they are stored."""
    return Dataset(_native.Node.files("files", locations(inputs), None, 0), Needs())


def read_parquet(
    inputs: Inputs, *, columns: Sequence[str] | None = None
) -> Dataset[dict[str, Any]]:
    """A dict for each row, with all columns or only `columns`. It needs pyarrow.

    Tasks share the row groups. Every node must see the files under the same path.
    """
    from plimsoll import _parquet

    groups = of_items(_parquet.row_groups(locations(inputs)), is_one_to_a_task=True)
    pack = Packer()
    return groups._derive(
        groups._node.read(pack.function(_parquet.RowGroupReader(columns))), pack.needs
    )


def from_items(items: Iterable[T]) -> Dataset[T]:
    """Records that this program has in memory. They are copied now.

    >>> from_items(range(3)).collect()
    [0, 1, 2]
    """
    return of_items(items, is_one_to_a_task=False)


def of_items(items: Iterable[T], is_one_to_a_task: bool) -> Dataset[T]:
    pickler = ItemPickler()
    node = _native.Node.items(items, pickler, is_one_to_a_task)
    return Dataset(node, pickler.needs)
