"""`count`, `dedup`, `shuf` and `join`: beside their peers, and on more data than memory."""

import json
import shlex
from collections.abc import Callable
from pathlib import Path

import numpy as np

from bench.data import BATCH_ROWS, GB, LETTERS, Data, Matrix, digits, letters, one_of, row, texts
from bench.harness import Bench, Row, Target, Workload, speedup
from bench.peers import Contender, Peers, quoted, shell
from bench.suites.headline import urls
from bench.suites.memory import within

# Makes the batch that starts at the given row, of so many rows in all.
Batch = Callable[[np.random.Generator, int, int], Matrix]
EVENTS, USERS = 4_000_000, 300_000
LIMIT_MIB = 128
# ClickHouse keeps the order of its input only on one thread. It still parses on several.
IN_ORDER = "SETTINGS max_threads = 1"


def scaled(data: Data, count: int) -> int:
    return max(10, round(count * data.scale))


def rows(data: Data, name: str, count: int, batch: Batch) -> Path:
    count = scaled(data, count)

    def make(path: Path) -> None:
        rng = np.random.default_rng(0)
        with path.open("wb") as file:
            for start in range(0, count, BATCH_ROWS):
                matrix = batch(rng, start, count)[: count - start]
                file.write(matrix[matrix != 0].tobytes())

    return data.made(f"{name}-{count}-rows.txt", make)


def ids(data: Data) -> Path:
    """15 million ids of 32 digits, of which just over half are distinct."""

    def batch(rng: np.random.Generator, _: int, count: int) -> Matrix:
        drawn = rng.integers(0, count * 2 // 3, BATCH_ROWS)
        halves = (drawn * factor % 10**16 for factor in (618_033_988_749, 414_213_562_373))
        return row(*(digits(half, 16) for half in halves), b"\n")

    return rows(data, "ids", 15_000_000, batch)


def documents(data: Data) -> Path:
    """200,000 documents of 2,400 bytes on average. A fifth repeat an earlier text."""
    count = scaled(data, 200_000)

    def text(number: int) -> str:
        rng = np.random.default_rng(number)
        alphabet = LETTERS * 6 + b" " * 30 + b"\n"
        return letters(rng, int(rng.integers(200, 4500)), alphabet, rows=1).tobytes().decode()

    def make(path: Path) -> None:
        rng, written = np.random.default_rng(0), 0
        with path.open("w") as file:
            for number in range(count):
                repeats = written > 0 and rng.random() < 0.2
                chosen = int(rng.integers(0, written)) if repeats else written
                written += not repeats
                document = {"id": number, "text": text(chosen)}
                file.write(json.dumps(document, separators=(",", ":")) + "\n")

    return data.made(f"documents-{count}.jsonl", make)


def events_and_users(data: Data) -> tuple[Path, Path]:
    user_count = scaled(data, USERS)

    def event(rng: np.random.Generator, start: int, _: int) -> Matrix:
        user = digits(rng.integers(0, user_count, BATCH_ROWS), 6)
        time = digits(1_700_000_000 + np.arange(start, start + BATCH_ROWS), 10)
        page = one_of(rng, [b"/search/results", b"/cart", b"/catalog/products", b"/account/orders"])
        fee = texts(rng.integers(0, 100_000, BATCH_ROWS))
        return row(b"u", user, b"\t", time, b"\t", page, b"\t", fee, b"\n")

    def user(rng: np.random.Generator, start: int, count: int) -> Matrix:
        # The factor is a prime, so the users come once each and out of order.
        number = digits(np.arange(start, start + BATCH_ROWS) * 1_000_003 % count, 6)
        country = letters(rng, 2, LETTERS)
        return row(b"u", number, b"\t", letters(rng, 12, LETTERS), b"\t", country, b"\n")

    return rows(data, "join-events", EVENTS, event), rows(data, "join-users", USERS, user)


def gnu_join(peers: Peers, left: Path, right: Path, left_field: int = 1) -> Contender:
    sorts = [
        shlex.join(peers.gnu_sort(side, "-s", "-t\t", f"-k{field},{field}").words)
        for side, field in ((left, left_field), (right, 1))
    ]
    text = f"{sorts[0]} | join -t '\t' -1 {left_field} - <({sorts[1]})"
    return Contender("GNU", ["bash", "-c", text])


def duckdb_join(peers: Peers, events: Path, users: Path) -> Contender:
    other = (
        f"read_csv('{users}', columns = {{id: 'VARCHAR', name: 'VARCHAR', country: 'VARCHAR'}}, "
        "delim = '\t', quote = '', escape = '', header = false, auto_detect = false)"
    )
    # Times rise through the file, so they give the left order.
    query = f"FROM t JOIN {other} AS users USING (id) ORDER BY id, time"
    return peers.duckdb(events, query, "id: 'VARCHAR', time: 'BIGINT', page: 'VARCHAR', fee: 'INT'")


def clickhouse_join(peers: Peers, events: Path, users: Path) -> Contender:
    left = f"file('{events}', TSVRaw, 'id String, time Int64, page String, fee Int32')"
    right = f"file('{users}', TSVRaw, 'id String, name String, country String')"
    return peers.clickhouse(
        f"SELECT * FROM {left} AS events JOIN {right} AS users USING id ORDER BY id, time"
    )


def count_ids(bench: Bench) -> Row:
    source = ids(bench.data)
    timings = bench.against_peers(bench.plimsoll("count", source), bench.peers.line_counts(source))
    return speedup(timings, goal=Target(3))


def dedup_ids(bench: Bench) -> Row:
    source = ids(bench.data)
    query = (
        "SELECT line FROM (SELECT line, row_number() OVER () AS n FROM t) "
        "GROUP BY line ORDER BY min(n)"
    )
    peers = [
        bench.peers.polars("dedup", source),
        bench.peers.duckdb(source, query),
        bench.peers.clickhouse_lines(source, f"SELECT DISTINCT line FROM {{}} {IN_ORDER}"),
    ]
    return speedup(bench.against_peers(bench.plimsoll("dedup", source), peers), goal=Target(3))


def dedup_documents(bench: Bench) -> Row:
    source = documents(bench.data)
    ours = bench.plimsoll("dedup --jsonl -k text", source)
    query = f"SELECT line FROM {{}} LIMIT 1 BY JSONExtractString(line, 'text') {IN_ORDER}"
    peers = [bench.peers.polars("dedup-json", source), bench.peers.clickhouse_lines(source, query)]
    return speedup(bench.against_peers(ours, peers), goal=Target(2))


def join_events(bench: Bench) -> Row:
    events, users = events_and_users(bench.data)
    peers = [join(bench.peers, events, users) for join in (gnu_join, duckdb_join, clickhouse_join)]
    ours = bench.plimsoll("join", events, users)
    return speedup(bench.against_peers(ours, peers), goal=Target(3))


def shuf_urls(bench: Bench) -> Row:
    source = urls(bench.data)
    peers = [
        Contender("GNU", ["shuf", str(source)]),
        bench.peers.duckdb(source, "FROM t ORDER BY random()"),
        bench.peers.polars("shuf", source),
        bench.peers.clickhouse_lines(source, "SELECT line FROM {} ORDER BY rand64()"),
    ]
    timings = bench.against_peers(bench.plimsoll("shuf", source), peers, ordered=False)
    return speedup(timings, goal=Target(3))


def dedup_within(bench: Bench) -> Row:
    source = bench.data.lines("hot-key", 4 * GB)
    reference = shell("mawk", f"mawk '!seen[$1]++' {quoted(source)}")
    return within(bench, LIMIT_MIB, bench.plimsoll("dedup -k1,1", source), reference)


def shuf_within(bench: Bench) -> Row:
    source = bench.data.lines("random", 4 * GB)
    reference = Contender("cat", ["cat", str(source)])
    return within(bench, LIMIT_MIB, bench.plimsoll("shuf", source), reference, ordered=False)


def join_within(bench: Bench) -> Row:
    """Nine tenths of the right side have one key, whose rows the join must keep."""
    right = bench.data.lines("hot-key", 4 * GB)
    left = bench.data.filtered(right, ".keys", "mawk '!seen[$1]++ { print $1 \"\\t\" NR }'")
    ours = bench.plimsoll("join", left, right)
    return within(bench, LIMIT_MIB, ours, gnu_join(bench.peers, left, right))


def workloads() -> dict[str, Workload]:
    return {
        "count-ids": count_ids,
        "dedup-ids": dedup_ids,
        "dedup-documents": dedup_documents,
        "join": join_events,
        "shuf": shuf_urls,
        "dedup-128M": dedup_within,
        "shuf-128M": shuf_within,
        "join-128M": join_within,
    }
