"""The workloads that Plimsoll's speed is stated on, with default settings."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from bench.data import GB, MB, Data
from bench.harness import Bench, Row, Target, Workload, at_most, cost, speedup
from bench.peers import OUT, WORD_MAPPER, WORD_REDUCER, Contender, Peers, cores, shell

TWICE = Target(2)


@dataclass(frozen=True)
class Job:
    source: Callable[[Data], Path]
    # Plimsoll's arguments, up to the input.
    arguments: list[str]
    peers: Callable[[Peers, Path], list[Contender]]
    goal: Target | None

    @property
    def is_ordered(self) -> bool:
        return self.arguments[0] != "run"

    def ours(self, bench: Bench, *more: str) -> Contender:
        return bench.plimsoll("", *self.arguments, self.source(bench.data), *more)

    def expected(self, bench: Bench) -> str:
        return bench.expected(self.peers(bench.peers, self.source(bench.data))[0], self.is_ordered)

    def __call__(self, bench: Bench) -> Row:
        peers = self.peers(bench.peers, self.source(bench.data))
        timings = bench.against_peers(self.ours(bench), peers, self.is_ordered)
        return speedup(timings, TWICE if self.goal else None, self.goal)


def random_lines(data: Data) -> Path:
    return data.lines("random", GB)


def urls(data: Data) -> Path:
    return data.lines("urls", 500 * MB)


def some_words(data: Data) -> Path:
    return data.lines("words", 100 * MB)


def many_words(data: Data) -> Path:
    return data.lines("words", 500 * MB)


def small_files(data: Data) -> Path:
    return data.small_files(some_words(data), 20_000)


def integers(data: Data) -> Path:
    """20 million of them."""
    return data.lines("integers", 260 * MB)


def floats(data: Data) -> Path:
    """10 million of them."""
    return data.lines("floats", 135 * MB)


def sorts_of_10gb(peers: Peers, source: Path) -> list[Contender]:
    # Polars would hold the whole input several times over.
    return [peer for peer in peers.sorts(source) if peer.name != "Polars"]


def sorts_in_256m(_: Peers, source: Path) -> list[Contender]:
    # DuckDB passes such a limit, and Polars has none.
    return [Contender("GNU", ["sort", "-S", "256M", str(source)])]


COUNT_WORDS = ["count", "--words"]
SCRIPT = ["run", "--mapper", WORD_MAPPER, "--reducer", WORD_REDUCER, "-o", OUT, "-i"]

JOBS = {
    "sort-random": Job(random_lines, ["sort"], Peers.sorts, Target(5)),
    "sort-urls": Job(urls, ["sort"], Peers.sorts, Target(5)),
    "sort-numeric": Job(urls, ["sort", "-k2,2n", "-k1,1"], Peers.numeric_sorts, Target(5)),
    "sort-256M": Job(random_lines, ["sort", "--memory", "256M"], sorts_in_256m, Target(8)),
    "sort-integers": Job(integers, ["sort", "-n"], Peers.integer_sorts, Target(2)),
    "sort-floats": Job(floats, ["sort", "-g"], Peers.float_sorts, Target(2)),
    "count-words": Job(many_words, COUNT_WORDS, Peers.word_counts, Target(3)),
    "count-files": Job(small_files, COUNT_WORDS, Peers.word_counts, Target(6)),
    "script": Job(some_words, SCRIPT, Peers.script_jobs, Target(2.8)),
}


def ten_lines(bench: Bench) -> Row:
    (bench.work / "ten").write_text("".join(f"line {n * 7 % 10}\n" for n in range(10)))
    ours = bench.plimsoll(f"run -i ten -o {OUT} --mapper cat --reducer cat")
    pipeline = shell("pipeline", "cat ten | sort | cat")
    timing, peers = bench.against_peers(ours, [pipeline], ordered=False, repeats=10)
    return (
        cost(timing, peers[0], ceiling=10)
        if peers
        else Row(timing.with_cpu(), "", goal=at_most(10))
    )


def workloads() -> dict[str, Workload]:
    huge = Job(lambda data: data.lines("random", 10 * GB), ["sort"], sorts_of_10gb, Target(3))
    return {**JOBS, "sort-10GB": huge, "ten-lines": ten_lines}


def on_real_text() -> dict[str, Workload]:
    return {
        "sort": Job(Data.dictionary, ["sort"], Peers.sorts, None),
        "count-words": Job(Data.dictionary, COUNT_WORDS, Peers.word_counts, None),
        "script": Job(Data.dictionary, SCRIPT, Peers.script_jobs, None),
    }


def streaming_script(per_core: int, bench: Bench) -> Row:
    """Both verbs get the same number of reducers, since Hadoop's default is one."""
    job, reducers = JOBS["script"], str(per_core * cores())
    programs = ["-mapper", WORD_MAPPER, "-reducer", WORD_REDUCER, "-numReduceTasks", reducers]
    streaming = bench.plimsoll(f"streaming -output {OUT} -input", job.source(bench.data), *programs)
    run = replace(job.ours(bench, "--partitions", reducers), name="run")
    expected = job.expected(bench)
    ours, base = bench.race([(streaming, expected), (run, expected)], ordered=False, repeats=3)
    return cost(ours, base, ceiling=1.1)


def through_streaming() -> dict[str, Workload]:
    return {
        # As many as `run` has by default.
        "script": partial(streaming_script, 2),
        "script-one-reducer-per-core": partial(streaming_script, 1),
    }
