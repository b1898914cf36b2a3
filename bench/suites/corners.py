"""What was not tuned. No case may lose to a peer by more than start-up noise."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from bench.data import GB, KB, MB
from bench.harness import Bench, Row, Timing, Workload, at_most
from bench.peers import OUT, STDIN, Contender, Peers, quoted, shell
from bench.suites.forms import FORMS

NOISE = at_most(20, " ms behind")
SIZES = {"1KB": KB, "10MB": 10 * MB, "2GB": 2 * GB}
# The last reads a file.
WAYS = ["file", "pipe", "one-core"]
SHAPES = ["random", "sorted", "reversed", "equal", "short", "long", "non-ascii"]


def pipelines(_: Peers, source: Path) -> list[Contender]:
    return [shell("pipeline", f"cat {quoted(source)} | sort -S 8G | cat")]


def partitioned(_: Peers, source: Path) -> list[Contender]:
    """Makes as many files as Plimsoll must, though it only cuts the sorted lines into them."""
    steps = [
        f"sort -S 8G -o tmp/sorted {quoted(source)}",
        f"mkdir {OUT}",
        f"split -d -a 5 -C $(($(wc -c <tmp/sorted) / 10000 + 100)) tmp/sorted {OUT}/part-",
        f"seq -f {OUT}/part-%05g 0 9999 | xargs touch",
        f"sync -f {OUT}",
    ]
    text = " && ".join(steps)
    return [Contender("sort + split", ["sh", "-c", text], to_stdout=False)]


@dataclass(frozen=True)
class Verb:
    arguments: str
    peers: Callable[[Peers, Path], list[Contender]]


VERBS = {
    "sort": Verb("sort", Peers.sorts),
    "count": Verb("count", Peers.line_counts),
    "run": Verb(f"run --mapper cat --reducer cat --partitions 1 -o {OUT} -i", pipelines),
}
MANY_PARTS = Verb(f"run --reducer @identity --partitions 10000 -o {OUT} -i", partitioned)


def lag(ours: Timing, peers: list[Timing]) -> Row:
    figure = (ours.seconds - peers[0].seconds) * 1000 if peers else None
    return Row(ours.with_cpu(), ", ".join(map(str, peers)), figure, goal=NOISE)


def named_as(way: str, source: Path) -> Path:
    return STDIN if way == "pipe" else source


def run_as(way: str, source: Path, contender: Contender) -> Contender:
    if way == "pipe":
        return contender.fed_by(f"cat {quoted(source)}")
    return contender.on_core(0) if way == "one-core" else contender


@dataclass(frozen=True)
class Corner:
    verb: Verb
    shape: str
    size: int
    way: str

    def __call__(self, bench: Bench) -> Row:
        source = bench.data.lines(self.shape, self.size)
        named = named_as(self.way, source)
        ours = bench.plimsoll(self.verb.arguments, named)
        peers = [run_as(self.way, source, peer) for peer in self.verb.peers(bench.peers, named)]
        return lag(*bench.against_peers(run_as(self.way, source, ours), peers, ours.to_stdout))


def form_verb(name: str) -> Verb:
    form = FORMS[name]
    return Verb(f"sort {form.flags}", lambda _, source: [form.reference(source)])


def workloads() -> dict[str, Workload]:
    cases = {f"{verb}/{shape}": (VERBS[verb], shape) for verb, shape in product(VERBS, SHAPES)}
    cases["run/10000-partitions"] = (MANY_PARTS, "random")
    cases |= {f"sort/{name}": (form_verb(name), form.shape) for name, form in FORMS.items()}
    return {
        f"{case}/{size}/{way}": Corner(verb, shape, SIZES[size], way)
        for size in SIZES
        for case, (verb, shape) in cases.items()
        for way in WAYS
    }
