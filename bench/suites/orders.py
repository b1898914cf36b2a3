"""Everyday jobs on a table of orders, which no part of the engine was tuned on."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from string import ascii_lowercase

from bench.harness import Bench, Row, Workload
from bench.peers import Contender, Peers, quoted, shell
from bench.suites.corners import SIZES, WAYS, lag, named_as, run_as
from bench.suites.verbs import gnu_join

COLUMNS = (
    "time: 'VARCHAR', customer: 'VARCHAR', country: 'VARCHAR', item: 'VARCHAR', "
    "price: 'DECIMAL(9, 2)', amount: 'INTEGER'"
)
NUMBERED = "(SELECT *, row_number() OVER () AS n FROM t)"
COUNTRIES = Path("countries")


def on_table(query: str) -> Callable[[Peers, Path], Contender]:
    return lambda peers, source: peers.duckdb(source, query, COLUMNS)


def on_csv(query: str) -> Callable[[Peers, Path], Contender]:
    table = "read_csv('{}', columns = {{{}}}, header = false, auto_detect = false)"
    return lambda peers, source: peers.duckdb_on(table.format(source, COLUMNS), query)


def on_json(query: str) -> Callable[[Peers, Path], Contender]:
    table = "read_json('{}', columns = {{{}}}, format = 'newline_delimited')"
    return lambda peers, source: peers.duckdb_on(table.format(source, COLUMNS), query)


def on_lines(query: str) -> Callable[[Peers, Path], Contender]:
    return lambda peers, source: peers.duckdb(source, query)


def gnu_sort(*flags: str) -> Callable[[Peers, Path], Contender]:
    return lambda peers, source: peers.gnu_sort(source, "-s", "-t\t", *flags)


def by_shell(name: str, command: str) -> Callable[[Peers, Path], Contender]:
    return lambda _, source: shell(name, f"({command}) <{quoted(source)}")


def joined_by_gnu(peers: Peers, source: Path) -> Contender:
    return gnu_join(peers, source, COUNTRIES, left_field=3)


@dataclass(frozen=True)
class Job:
    shape: str
    arguments: str
    peers: list[Callable[[Peers, Path], Contender]]


JOBS = {
    "sort-by-price": Job(
        "orders",
        "sort -s -t '\t' -k5,5nr",
        [
            on_table(f"SELECT * EXCLUDE n FROM {NUMBERED} ORDER BY price DESC, n"),
            gnu_sort("-k5,5nr"),
        ],
    ),
    "sort-by-two-keys": Job(
        "orders",
        "sort -s -t '\t' -k3,3 -k1,1",
        [
            on_table(f"SELECT * EXCLUDE n FROM {NUMBERED} ORDER BY country, time, n"),
            gnu_sort("-k3,3", "-k1,1"),
        ],
    ),
    "three-totals": Job(
        "orders",
        "count -k2,2 --count --sum 5 --max 6",
        [
            on_table(
                "SELECT customer, count(), sum(price), max(amount) FROM t GROUP BY 1 ORDER BY 1"
            )
        ],
    ),
    "top": Job(
        "orders",
        "count -k4,4 --top 10",
        [on_table("SELECT item, count() FROM t GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 10")],
    ),
    "distinct": Job(
        "orders",
        "count -k3,3 --distinct 2",
        [on_table("SELECT country, count(DISTINCT customer) FROM t GROUP BY 1 ORDER BY 1")],
    ),
    "dedup": Job(
        "orders",
        "dedup -k2,2",
        [
            by_shell("mawk", r"mawk -F '\t' '!seen[$2]++'"),
            on_lines(
                f"SELECT arg_min(line, n) FROM {NUMBERED} "
                "GROUP BY split_part(line, '\t', 2) ORDER BY min(n)"
            ),
        ],
    ),
    "shuf": Job("orders", "shuf", [by_shell("GNU", "shuf"), on_lines("FROM t ORDER BY random()")]),
    "join": Job(
        "orders",
        f"join -1 3,3 -2 1,1 {{}} {COUNTRIES}",
        [
            on_table(
                f"SELECT country, * EXCLUDE (country, n) FROM {NUMBERED} "
                f"JOIN read_csv('{COUNTRIES}', header = false, names = ['country', 'name']) "
                "USING (country) ORDER BY country, n"
            ),
            joined_by_gnu,
        ],
    ),
    "csv-total": Job(
        "orders-csv",
        "count --csv -k3,3 --sum 5",
        [on_csv("SELECT country, sum(price) FROM t GROUP BY 1 ORDER BY 1")],
    ),
    "json-totals": Job(
        "orders-jsonl",
        "count --jsonl -k item --count --sum price",
        [on_json("SELECT item, count(), sum(price) FROM t GROUP BY 1 ORDER BY 1")],
    ),
    "json-sort": Job(
        "orders-jsonl",
        "sort -s --jsonl -k price",
        [on_lines(f"SELECT line FROM {NUMBERED} ORDER BY (line->>'price')::DOUBLE, n")],
    ),
}


@dataclass(frozen=True)
class Case:
    job: Job
    size: int
    way: str

    def __call__(self, bench: Bench) -> Row:
        codes = map("".join, product(ascii_lowercase, repeat=2))
        (bench.work / COUNTRIES).write_text(
            "".join(f"{code}\t{code.upper()}-land\n" for code in codes)
        )
        source = bench.data.lines(self.job.shape, self.size)
        named, arguments = named_as(self.way, source), self.job.arguments
        if "{}" in arguments:
            ours = bench.plimsoll(arguments.format(quoted(named)))
        else:
            ours = bench.plimsoll(arguments, named)
        peers = [run_as(self.way, source, peer(bench.peers, named)) for peer in self.job.peers]
        is_ordered = arguments != "shuf"
        return lag(*bench.against_peers(run_as(self.way, source, ours), peers, is_ordered))


def workloads() -> dict[str, Workload]:
    return {
        f"{name}/{size}/{way}": Case(job, SIZES[size], way)
        for size, (name, job), way in product(SIZES, JOBS.items(), WAYS)
    }
