"""Datasets, and the calls that make one from another."""

from __future__ import annotations

import itertools
import operator
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Generic, Literal, NoReturn, TypeAlias, TypeVar, overload

from plimsoll import _native, _session
from plimsoll._functions import Needs, Packer

T = TypeVar("T", covariant=True)
U = TypeVar("U")
K = TypeVar("K")
V = TypeVar("V")
R = TypeVar("R")

Path: TypeAlias = str | os.PathLike[str]
Compression: TypeAlias = Literal["gzip", "bgzf", "zstd", "bzip2"]
Field: TypeAlias = str | int
Key: TypeAlias = Callable[[R], Any] | type[Callable[[R], Any]] | Field | None


class Dataset(Generic[T]):
    """Records in order, and how to make them. Nothing runs until a sink asks for them.

    A `key`, `value` or `order_by` is a function, a field's name or an index. `None` is the record
    itself. Keys are `None`, booleans, numbers, strings, bytes and tuples of these.

    A class with `__call__` can stand for any function. It is made once in each worker.
    """

    def __init__(self, node: _native.Node, needs: Needs) -> None:
        self._node = node
        self._needs = needs

    def _derive(self, node: _native.Node, needs: Iterable[Needs] = ()) -> Dataset[Any]:
        return Dataset(node, self._needs.with_those_of(needs))

    # Each record

    @overload
    def map(self, f: type[Callable[[T], U]]) -> Dataset[U]: ...
    @overload
    def map(self, f: Callable[[T], U]) -> Dataset[U]: ...
    def map(self, f: Callable[..., Any]) -> Dataset[Any]:
        """What `f` makes of each record.

        >>> from_items(["1", "2"]).map(int).collect()
        [1, 2]
        """
        pack = Packer()
        return self._derive(self._node.map(pack.function(f)), pack.needs)

    @overload
    def flat_map(self, f: type[Callable[[T], Iterable[U]]]) -> Dataset[U]: ...
    @overload
    def flat_map(self, f: Callable[[T], Iterable[U]]) -> Dataset[U]: ...
    def flat_map(self, f: Callable[..., Any]) -> Dataset[Any]:
        """All that `f` yields, or returns in a list, for each record.

        >>> from_items(["a b", "c"]).flat_map(str.split).collect()
        ['a', 'b', 'c']
        """
        pack = Packer()
        return self._derive(self._node.flat_map(pack.function(f)), pack.needs)

    def filter(self, f: Callable[[T], object] | type[Callable[[T], object]]) -> Dataset[T]:
        """The records for which `f` is true.

        >>> from_items(range(5)).filter(lambda n: n % 2).collect()
        [1, 3]
        """
        pack = Packer()
        return self._derive(self._node.filter(pack.function(f)), pack.needs)

    @overload
    def map_batches(self, f: type[Callable[[list[T]], Iterable[U]]], size: int) -> Dataset[U]: ...
    @overload
    def map_batches(self, f: Callable[[list[T]], Iterable[U]], size: int) -> Dataset[U]: ...
    def map_batches(self, f: Callable[..., Any], size: int) -> Dataset[Any]:
        """All that `f` gives for each list of up to `size` records. Any list may be shorter.

        >>> from_items(range(3)).map_batches(lambda batch: [-n for n in batch], 2).collect()
        [0, -1, -2]
        """
        if not 1 <= operator.index(size) < 1 << 32:
            raise ValueError(f"size must be from 1 to {(1 << 32) - 1}, not {size}")
        pack = Packer()
        return self._derive(self._node.map_batches(pack.function(f), size, False), pack.needs)

    def pipe(self, command: str | Sequence[str]) -> Dataset[str]:
        """The lines that a command prints when it reads the records, as `write_lines` writes them.

        A string is run by the shell. Each task starts the command anew.

        >>> from_items(["ebb", "tide"]).pipe("tr a-z A-Z").collect()
        ['EBB', 'TIDE']
        """
        import shlex

        text = command if isinstance(command, str) else shlex.join(map(os.fspath, command))
        return self._derive(self._node.pipe(text))

    # By key

    @overload
    def count_by(self, key: None = None) -> Dataset[tuple[T, int]]: ...
    @overload
    def count_by(self, key: Callable[[T], K]) -> Dataset[tuple[K, int]]: ...
    @overload
    def count_by(self, key: Key[T]) -> Dataset[tuple[Any, int]]: ...
    def count_by(self, key: Key[T] = None) -> Dataset[Any]:
        """Each key with the number of its records, in the order of the keys.

        >>> from_items(["ebb", "tide", "sea"]).count_by(len).collect()
        [(3, 2), (4, 1)]
        """
        pack = Packer()
        return self._derive(self._node.count_by(pack.key(key)), pack.needs)

    @overload
    def sum_by(self, key: Callable[[T], K], value: Callable[[T], V]) -> Dataset[tuple[K, V]]: ...
    @overload
    def sum_by(self, key: Key[T], value: Key[T]) -> Dataset[tuple[Any, Any]]: ...
    def sum_by(self, key: Key[T], value: Key[T]) -> Dataset[Any]:
        """Each key with the sum of its values, in the order of the keys.

        Sums are exact. With floats among the values, the sum is that of `math.fsum`.

        >>> from_items([("a", 1), ("b", 2), ("a", 3)]).sum_by(0, 1).collect()
        [('a', 4), ('b', 2)]
        """
        pack = Packer()
        return self._derive(self._node.sum_by(pack.key(key), pack.key(value)), pack.needs)

    @overload
    def reduce_by(
        self, key: Callable[[T], K], f: Callable[[V, V], V], value: Callable[[T], V]
    ) -> Dataset[tuple[K, V]]: ...
    @overload
    def reduce_by(
        self, key: Key[T], f: Callable[..., Any], value: Key[T] = None
    ) -> Dataset[tuple[Any, Any]]: ...
    def reduce_by(self, key: Key[T], f: Callable[..., Any], value: Key[T] = None) -> Dataset[Any]:
        """Each key with its values folded by `f` in input order, in the order of the keys.

        Tasks fold their own values first, so `f` must be associative, and take its own results.

        >>> from_items([("a", 1), ("b", 2), ("a", 3)]).reduce_by(0, max, value=1).collect()
        [('a', 3), ('b', 2)]
        """
        pack = Packer()
        node = self._node.reduce_by(pack.key(key), pack.function(f), pack.key(value))
        return self._derive(node, pack.needs)

    # Other shuffles

    @overload
    def group_by(
        self,
        key: Key[T],
        f: type[Callable[[Any, Iterator[T]], Iterable[U]]],
        order_by: Key[T] = None,
    ) -> Dataset[U]: ...
    @overload
    def group_by(
        self, key: Key[T], f: Callable[[Any, Iterator[T]], Iterable[U]], order_by: Key[T] = None
    ) -> Dataset[U]: ...
    def group_by(self, key: Key[T], f: Callable[..., Any], order_by: Key[T] = None) -> Dataset[Any]:
        """All that `f(key, records)` yields for each key, in the order of the keys.

        `records` is an iterator, so a group need not fit in memory. They come sorted by `order_by`,
        and otherwise in input order.

        >>> def latest(ship, calls):
        ...     *_, (_, _, port) = calls
        ...     yield ship, port
        >>> calls = from_items([("Ada", 2, "Hull"), ("Ada", 1, "Cork"), ("Bea", 5, "Oslo")])
        >>> calls.group_by(0, latest, order_by=1).collect()
        [('Ada', 'Hull'), ('Bea', 'Oslo')]
        """
        pack = Packer()
        node = self._node.group_by(pack.key(key), pack.function(f), pack.key(order_by))
        return self._derive(node, pack.needs)

    def distinct(self, key: Key[T] = None) -> Dataset[T]:
        """The first record of each key, in input order.

        >>> from_items(["b", "A", "B", "a"]).distinct(str.lower).collect()
        ['b', 'A']
        """
        pack = Packer()
        return self._derive(self._node.distinct(pack.key(key)), pack.needs)

    def sort(self, key: Key[T] = None, reverse: bool = False) -> Dataset[T]:
        """The records in the order of their keys. As with `sorted`, equal ones keep their order.

        >>> from_items(["sea", "tide", "ebb"]).sort(len, reverse=True).collect()
        ['tide', 'sea', 'ebb']
        """
        pack = Packer()
        return self._derive(self._node.sort(pack.key(key), bool(reverse)), pack.needs)

    def shuffle(self, seed: int) -> Dataset[T]:
        """The records in a random order. One seed and input give one order, on any machines.

        >>> sorted(from_items(range(4)).shuffle(7))
        [0, 1, 2, 3]
        """
        return self._derive(self._node.shuffle(operator.index(seed) % (1 << 64)))

    @overload
    def join(
        self,
        other: Dataset[U],
        key: Key[T],
        other_key: Key[U] = None,
        how: Literal["inner"] = "inner",
    ) -> Dataset[tuple[T, U]]: ...
    @overload
    def join(
        self, other: Dataset[U], key: Key[T], other_key: Key[U] = None, *, how: Literal["left"]
    ) -> Dataset[tuple[T, U | None]]: ...
    @overload
    def join(
        self,
        other: Dataset[U],
        key: Key[T],
        other_key: Key[U] = None,
        *,
        how: Literal["semi", "anti"],
    ) -> Dataset[T]: ...
    @overload
    def join(
        self, other: Dataset[U], key: Key[T], other_key: Key[U] = None, how: str = "inner"
    ) -> Dataset[Any]: ...
    def join(
        self, other: Dataset[Any], key: Key[T], other_key: Key[Any] = None, how: str = "inner"
    ) -> Dataset[Any]:
        """A pair `(left, right)` for each record and each one of `other` that has the same key.

        `other_key` is `key` unless it is given. `how` is "inner", "left", "right" or "full", where
        a missing side is `None`. "semi" and "anti" give the left records that have a partner, or
        have none. The order is that of the keys, then of the left, then of the right.

        >>> ships = from_items([(1, "Ada"), (2, "Bea")])
        >>> ships.join(from_items([(1, "Hull")]), 0, how="left").collect()
        [((1, 'Ada'), (1, 'Hull')), ((2, 'Bea'), None)]
        """
        pack = Packer()
        own_key = pack.key(key)
        others_key = own_key if other_key is None else pack.key(other_key)
        node = self._node.join(checked(other)._node, own_key, others_key, how)
        return self._derive(node, [*pack.needs, other._needs])

    # Whole datasets

    def union(self, other: Dataset[U]) -> Dataset[T | U]:
        """These records, and then those of `other`.

        >>> from_items([1, 2]).union(from_items([2])).collect()
        [1, 2, 2]
        """
        return self._derive(self._node.union(checked(other)._node), [other._needs])

    def persist(self) -> Dataset[T]:
        """The same records, which the first job that needs them keeps on disk for later ones.

        They are removed when nothing refers to the dataset any more.

        >>> squares = from_items(range(4)).map(lambda n: n * n).persist()
        >>> squares.count(), squares.take(3)
        (4, [0, 1, 4])
        """
        return self._derive(self._node.persist())

    # Sinks

    def write_lines(
        self, path: Path, *, compress: Compression | None = None, overwrite: bool = False
    ) -> None:
        """Writes a folder of parts, with a line for each record. A tuple's items get tabs between.

        The folder appears only when the job has succeeded, and must not exist without `overwrite`.
        """
        self._run(_native.Sink.folder(os.fspath(path), "lines", None, compress, overwrite))

    def write_jsonl(
        self, path: Path, *, compress: Compression | None = None, overwrite: bool = False
    ) -> None:
        """Writes a folder of parts, with a line of JSON for each record."""
        self._run(_native.Sink.folder(os.fspath(path), "jsonl", None, compress, overwrite))

    def write_csv(
        self,
        path: Path,
        *,
        columns: Sequence[str] | None = None,
        compress: Compression | None = None,
        overwrite: bool = False,
    ) -> None:
        """Writes a folder of parts, with a row for each dict or tuple.

        Each part has a header: `columns`, or else the fields of its first dict.
        """
        if isinstance(columns, str):
            raise TypeError("columns is a list of names, not one string")
        names = None if columns is None else list(columns)
        self._run(_native.Sink.folder(os.fspath(path), "csv", names, compress, overwrite))

    def write_parquet(
        self, path: Path, *, schema: Any = None, compress: str = "snappy", overwrite: bool = False
    ) -> None:
        """Writes a folder of parts, with a row for each dict. It needs pyarrow.

        Without a pyarrow `schema`, each part has the fields and types of its first rows.
        """
        from plimsoll import _parquet

        pack = Packer()
        writer = pack.function(_parquet.PartWriter(schema, compress))
        parts = self._derive(self._node.map_batches(writer, _parquet.BATCH_ROWS, True), pack.needs)
        parts._run(_native.Sink.folder(os.fspath(path), "parquet", None, None, overwrite))

    def collect(self) -> list[T]:
        """All records, in a list."""
        return self._run(_native.Sink.all())

    def take(self, n: int) -> list[T]:
        """The first `n` records. The job stops as soon as they are there.

        >>> from_items(range(100)).take(2)
        [0, 1]
        """
        if operator.index(n) < 0:
            raise ValueError(f"n must not be negative, but is {n}")
        return self._run(_native.Sink.some(n), n) if n else []

    def count(self) -> int:
        """The number of records."""
        return sum(self._run(_native.Sink.count()))

    def __iter__(self) -> Iterator[T]:
        """The records one by one, while the job goes on. Leaving the loop stops the job."""
        return self._start(_native.Sink.some(None))

    def _start(self, sink: _native.Sink) -> _native.Results:
        return _session.current()._start(self._node, sink, self._needs)

    def _run(self, sink: _native.Sink, limit: int | None = None) -> list[Any]:
        results = self._start(sink)
        try:
            return list(itertools.islice(results, limit))
        finally:
            results.close()

    def __reduce__(self) -> NoReturn:
        raise TypeError("a function cannot use a dataset; collect() it first, or use join")

    def __repr__(self) -> str:
        return "<plimsoll.Dataset: not yet computed; try .take(5)>"


def checked(other: Dataset[U]) -> Dataset[U]:
    if not isinstance(other, Dataset):
        raise TypeError(f"expected a dataset, but got a {type(other).__name__}; use from_items")
    return other
