"""Totals over 4 million events, as CSV and as JSON Lines."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench.data import BATCH_ROWS, SYMBOLS, Data, letters, one_of, row, texts
from bench.harness import Bench, Row, Target, Workload, speedup
from bench.peers import OUT, Contender, Peers

EVENTS = 4_000_000
USERS = 300_000
KINDS = [b"view", b"click", b"cart", b"order"]
# Each as CSV writes it, and as JSON does. One in eight needs quotes in CSV.
PLAIN_NOTES = [b"home", b"search", b"checkout", b"help", b"offers", b"account", b"basket"]
CSV_NOTES = [*PLAIN_NOTES, b'"gift, ""wrapped"""']
JSON_NOTES = [*PLAIN_NOTES, rb"gift, \"wrapped\""]
TYPES = {"ts": "BIGINT", "user": "VARCHAR", "kind": "VARCHAR", "cents": "BIGINT", "note": "VARCHAR"}


def batches(form: str, count: int) -> Iterator[bytes]:
    """The same events in either form. JSON has a few more fields, as logs do."""
    rng, extra = np.random.default_rng(0), np.random.default_rng(1)
    if form == "csv":
        yield ",".join(TYPES).encode() + b"\n"
    for start in range(0, count, BATCH_ROWS):
        ts = texts(1_700_000_000 + np.arange(start, start + BATCH_ROWS))
        user, cents = (texts(rng.integers(0, limit, BATCH_ROWS)) for limit in (USERS, 100_000))
        kind, note = one_of(rng, KINDS), one_of(rng, CSV_NOTES if form == "csv" else JSON_NOTES)
        if form == "csv":
            matrix = row(ts, b",user", user, b",", kind, b",", cents, b",", note, b"\n")
        else:
            matrix = row(
                *(b'{"ts":', ts, b',"user":"user', user, b'","kind":"', kind),
                *(b'","cents":', cents, b',"note":"', note),
                *(b'","client":{"session":"', letters(extra, 16, SYMBOLS)),
                *(b'","mobile":', one_of(extra, [b"true", b"false"]), b'},"tags":["web"]}\n'),
            )
        matrix = matrix[: count - start]
        yield matrix[matrix != 0].tobytes()


def events(data: Data, form: str) -> Path:
    count = max(1, round(EVENTS * data.scale))

    def make(path: Path) -> None:
        with path.open("wb") as file:
            file.writelines(batches(form, count))

    return data.made(f"events-{count}.{form}", make)


@dataclass(frozen=True)
class Total:
    """The sum of `cents` for each value of `key`, in key order."""

    form: str
    key: str

    def duckdb(self, peers: Peers, source: Path) -> Contender:
        names = list(TYPES) if self.form == "csv" else [self.key, "cents"]
        columns = ", ".join(f"'{name}': '{TYPES[name]}'" for name in names)
        reader, options = {
            "csv": ("read_csv", "header = true, auto_detect = false"),
            "jsonl": ("read_json", "format = 'newline_delimited'"),
        }[self.form]
        table = f"{reader}('{source}', columns = {{{columns}}}, {options})"
        return peers.duckdb_on(
            table, f'SELECT "{self.key}", sum(cents) FROM t GROUP BY 1 ORDER BY 1'
        )

    def polars(self, source: Path) -> Contender:
        types = {self.key: "String", "cents": "Int64"}
        schema = ", ".join(f"{name!r}: pl.{kind}" for name, kind in types.items())
        scan = {
            "csv": f"scan_csv({str(source)!r}, infer_schema=False, schema_overrides={{{schema}}})",
            "jsonl": f"scan_ndjson({str(source)!r}, schema={{{schema}}})",
        }[self.form]
        program = (
            f"import polars as pl; pl.{scan}.group_by({self.key!r}).agg(pl.col('cents').sum())"
            f".sort({self.key!r}).sink_csv({OUT!r}, include_header=False, separator='\\t')"
        )
        return Contender("Polars", [sys.executable, "-I", "-c", program], to_stdout=False)

    def clickhouse(self, peers: Peers, source: Path) -> Contender:
        form = {"csv": "CSVWithNames", "jsonl": "JSONEachRow"}[self.form]
        table = f"file('{source}', {form}, '{self.key} String, cents Int64')"
        query = f"SELECT {self.key}, sum(cents) FROM {table} GROUP BY 1 ORDER BY 1"
        return peers.clickhouse(query, "TSV")

    def __call__(self, bench: Bench) -> Row:
        source = events(bench.data, self.form)
        flags = "--csv --header" if self.form == "csv" else "--jsonl"
        ours = bench.plimsoll(f"count {flags} -k {self.key} --sum cents", source)
        duckdb = self.duckdb(bench.peers, source)
        peers = [duckdb, self.polars(source), self.clickhouse(bench.peers, source)]
        return speedup(bench.against_peers(ours, peers), goal=Target(2))


def workloads() -> dict[str, Workload]:
    return {
        "csv-few-keys": Total("csv", "kind"),
        "csv-many-keys": Total("csv", "user"),
        "jsonl-many-keys": Total("jsonl", "user"),
    }
