"""Parquet, which pyarrow reads and writes in the workers."""

import glob
import io
import os
from collections.abc import Iterator, Sequence
from typing import Any, TypeAlias

try:
    import pyarrow
    import pyarrow.parquet
except ModuleNotFoundError as error:
    message = "Parquet needs pyarrow: pip install 'plimsoll[parquet]'"
    raise ModuleNotFoundError(message, name="pyarrow") from error

BATCH_ROWS = 1024
ROW_GROUP_BYTES = 32 << 20

Row: TypeAlias = dict[str, Any]
# A file, its size and time, the number of a row group, and the values in the names of its folders.
RowGroup: TypeAlias = tuple[str, tuple[int, int], int, Row]


def row_groups(locations: list[str]) -> Iterator[RowGroup]:
    import pyarrow.dataset

    for location in locations:
        if "://" in location:
            raise ValueError(f"{location}: read_parquet reads local files, and no URL")
        paths = (
            [location] if os.path.exists(location) else sorted(glob.glob(location, recursive=True))
        )
        if not paths:
            raise FileNotFoundError(f"{location}: no such file or folder")
        for path in map(os.path.abspath, paths):
            if path != os.path.abspath(location) and os.path.basename(path).startswith("_"):
                continue
            partitioning = "hive" if os.path.isdir(path) else None
            dataset = pyarrow.dataset.dataset(path, format="parquet", partitioning=partitioning)
            for file in sorted(dataset.get_fragments(), key=lambda fragment: fragment.path):
                values = pyarrow.dataset.get_partition_keys(file.partition_expression)
                for number in range(file.num_row_groups):
                    yield file.path, version(file.path), number, values


def version(path: str) -> tuple[int, int]:
    status = os.stat(path)
    return status.st_size, status.st_mtime_ns


class RowGroupReader:
    def __init__(self, columns: Sequence[str] | None) -> None:
        self.columns = None if columns is None else list(columns)

    def __call__(self, group: RowGroup) -> Iterator[Row]:
        path, listed, number, values = group
        if version(path) != listed:
            raise OSError(f"{path} has changed since read_parquet listed it")
        with pyarrow.parquet.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
            stored = file.schema_arrow.names
            columns = self.columns or [*stored, *values]
            if missing := [name for name in columns if name not in stored and name not in values]:
                raise LookupError(f"{path} has no column {missing[0]!r}, but has {stored}")
            own = [name for name in columns if name in stored]
            others = {name: values[name] for name in columns if name not in stored}
            for batch in file.iter_batches(BATCH_ROWS, [number], own, use_threads=False):
                for row in batch.to_pylist():
                    yield row | others if others else row


class Drain(io.RawIOBase):
    """A file whose bytes are taken away as they are written."""

    def __init__(self) -> None:
        self.chunks: list[bytes] = []
        self.position = 0

    def write(self, data: Any) -> int:
        self.chunks.append(bytes(data))
        self.position += len(self.chunks[-1])
        return len(self.chunks[-1])

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self.position

    def take(self) -> list[bytes]:
        chunks, self.chunks = self.chunks, []
        return chunks


class PartWriter:
    """Takes batches of rows, and gives the bytes of a file. An empty batch ends the file."""

    def __init__(self, schema: Any, compression: str) -> None:
        self.schema, self.compression = schema, compression
        self.tables: list[Any] = []
        self.held_bytes = 0
        self.file: tuple[Drain, Any] | None = None

    def __call__(self, rows: list[Row]) -> list[bytes]:
        if rows:
            self.tables.append(self.table_of(rows))
            self.held_bytes += self.tables[-1].nbytes
        if self.tables and (self.held_bytes >= ROW_GROUP_BYTES or not rows):
            self.write_row_group()
        if self.file is None:
            return []
        drain, writer = self.file
        if not rows:
            writer.close()
            self.file = None
        return drain.take()

    def table_of(self, rows: list[Row]) -> Any:
        names = None if self.schema is None else set(self.schema.names)
        for row in rows:
            if not isinstance(row, dict):
                raise TypeError(f"write_parquet takes dicts, not {type(row).__name__}")
            if names is not None and not row.keys() <= names:
                raise ValueError(f"the schema lacks the fields {sorted(row.keys() - names)}")
        if self.schema is None:
            return pyarrow.Table.from_struct_array(pyarrow.array(rows))
        columns = [
            column_of([row.get(field.name) for row in rows], field.type) for field in self.schema
        ]
        return pyarrow.Table.from_arrays(columns, schema=self.schema)

    def write_row_group(self) -> None:
        earlier = [] if self.file is None else [self.file[1].schema.empty_table()]
        table = pyarrow.concat_tables(earlier + self.tables, promote_options="permissive")
        self.tables, self.held_bytes = [], 0
        if self.file is None:
            drain = Drain()
            writer = pyarrow.parquet.ParquetWriter(
                drain, table.schema, compression=self.compression
            )
            self.file = drain, writer
        elif table.schema != earlier[0].schema:
            raise ValueError(
                "later rows have other fields or types than the first ones; "
                f"give write_parquet a schema that suits all. So far it is:\n{table.schema}"
            )
        self.file[1].write_table(table)


def column_of(values: list[object], kind: Any) -> Any:
    # Converting straight to an integer type would cut off a float's fraction.
    if pyarrow.types.is_integer(kind) and any(isinstance(value, float) for value in values):
        return pyarrow.array(values).cast(kind)
    return pyarrow.array(values, kind)
