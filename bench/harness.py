"""Runs commands in turn, times them, compares their outputs, and judges the result."""

import hashlib
import mmap
import os
import resource
import shlex
import shutil
import subprocess
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from bench.data import Data
from bench.peers import OUT, Contender, Peers

WARMED_BYTES = 4 << 30
# A quicker command touches too little memory to be worth warming.
WARMED_FROM_SECONDS = 0.15


class Failure(Exception):
    """A command failed, or gave the wrong output."""


@dataclass(frozen=True)
class Target:
    bound: float
    is_ceiling: bool = False
    unit: str = "x"

    def is_met(self, figure: float) -> bool:
        return figure <= self.bound if self.is_ceiling else figure >= self.bound

    def __str__(self) -> str:
        return f"{'≤' if self.is_ceiling else '≥'} {self.bound:g}{self.unit}"


def at_most(bound: float, unit: str = "x") -> Target:
    return Target(bound, is_ceiling=True, unit=unit)


@dataclass(frozen=True)
class Row:
    """One line of the table. A row without a figure only checks an output."""

    ours: str
    beside: str
    figure: float | None = None
    first: Target | None = None
    goal: Target | None = None
    verdict: str = "right output"

    def meets(self, target: Target | None) -> bool:
        return self.figure is None or target is None or target.is_met(self.figure)

    def misses(self, required: str) -> bool:
        target = {"first": self.first, "goal": self.goal, "none": None}[required]
        return self.verdict == "FAILED" or not self.meets(target)

    def cells(self) -> list[str]:
        figure, verdict = "", self.verdict
        if self.figure is not None:
            figure = f"{self.figure:.2f}{self.goal.unit if self.goal else 'x'}"
        if self.figure is not None and self.goal:
            first_only = self.first and self.meets(self.first)
            verdict = "met" if self.meets(self.goal) else "first only" if first_only else "MISSED"
        return [
            self.ours,
            self.beside,
            figure,
            str(self.first or ""),
            str(self.goal or ""),
            verdict,
        ]


@dataclass(frozen=True, order=True)
class Timing:
    seconds: float
    cpu_seconds: float
    name: str

    def __str__(self) -> str:
        return f"{self.name} {duration(self.seconds)}".strip()

    def with_cpu(self) -> str:
        return f"{duration(self.seconds)} ({duration(self.cpu_seconds)} CPU)"


def duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 0.1 else f"{seconds * 1000:.1f} ms"


def children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def warm_free_memory() -> None:
    """Touches the pages that the next command will get.

    A virtual machine may hand free pages back to its host within seconds, and the first touch of
    those is many times slower. Without this, a time depends on what ran just before.
    """
    size = min(WARMED_BYTES, os.sysconf("SC_AVPHYS_PAGES") * mmap.PAGESIZE // 2)
    with mmap.mmap(-1, size, mmap.MAP_PRIVATE) as pages:
        pages.madvise(mmap.MADV_HUGEPAGE)
        for offset in range(0, size, mmap.PAGESIZE):
            pages[offset] = 1


Observer = Callable[["subprocess.Popen[bytes]"], object]


@dataclass
class Bench:
    """What one workload runs with. Commands run in `work` and leave their result in `OUT`."""

    binary: Path
    peers: Peers
    data: Data
    work: Path
    repeats: int
    times_peers: bool
    skipped_peers: list[str]
    warms: bool
    environment: dict[str, str] = field(init=False)

    def __post_init__(self) -> None:
        (self.work / "tmp").mkdir()
        self.environment = {
            "PATH": self.peers.path,
            "LC_ALL": "C",
            "HOME": str(self.work),
            "TMPDIR": str(self.work / "tmp"),
        }

    def plimsoll(self, arguments: str, *more: str | Path, name: str = "") -> Contender:
        words = [str(self.binary), *shlex.split(arguments), *map(str, more)]
        return Contender(
            name, words, to_stdout=words[1] in ("sort", "count", "dedup", "shuf", "join")
        )

    def run(
        self, contender: Contender, observe: Observer = subprocess.Popen.wait, warm: bool = False
    ) -> Timing:
        out, errors = self.work / OUT, self.work / "stderr"
        shutil.rmtree(out) if out.is_dir() else out.unlink(missing_ok=True)
        # Nobody pays for writing back what another has left dirty.
        os.sync()
        if warm:
            warm_free_memory()
        stdout_path = out if contender.to_stdout else Path(os.devnull)
        with stdout_path.open("wb") as stdout, errors.open("wb") as stderr:
            cpu_before, start = children_cpu_seconds(), time.perf_counter()
            with subprocess.Popen(
                contender.words,
                cwd=self.work,
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
            ) as process:
                observe(process)
            seconds = time.perf_counter() - start
        if process.returncode != 0:
            said = errors.read_text(errors="replace")[-2000:]
            raise Failure(f"{shlex.join(contender.words)}: status {process.returncode}\n{said}")
        return Timing(seconds, children_cpu_seconds() - cpu_before, contender.name)

    def digest(self, ordered: bool) -> str:
        """Identifies the last output: a file's bytes, or a folder's parts joined."""
        out = self.work / OUT
        files = sorted(out.glob("part-*")) if out.is_dir() else [out]
        command = ["cat"] if ordered else ["sort", "-S", "25%"]
        words = [*command, os.devnull, *map(str, files)]
        with subprocess.Popen(words, env=self.environment, stdout=subprocess.PIPE) as reader:
            assert reader.stdout
            digest = hashlib.sha256()
            while block := reader.stdout.read(1 << 20):
                digest.update(block)
        return digest.hexdigest()

    def expected(self, reference: Contender, ordered: bool = True) -> str:
        """The digest of a reference's output, remembered for as long as the data stays."""
        key = hashlib.sha256(repr((reference.words, ordered)).encode()).hexdigest()
        memo = self.data.folder / "digests" / key
        if not memo.exists():
            self.run(reference)
            memo.parent.mkdir(parents=True, exist_ok=True)
            memo.write_text(self.digest(ordered))
        return memo.read_text()

    def check(self, contender: Contender, expected: str, ordered: bool = True) -> None:
        if self.digest(ordered) != expected:
            raise Failure(f"wrong output from {shlex.join(contender.words)}")

    def race(
        self, entries: Sequence[tuple[Contender, str]], ordered: bool = True, repeats: int = 1
    ) -> list[Timing]:
        """The best time of each contender, run in turn. Each must give its expected digest."""
        timings: list[list[Timing]] = [[] for _ in entries]
        for turn in range(self.repeats * repeats):
            for (contender, expected), own in zip(entries, timings, strict=True):
                warm = self.warms and (not own or own[-1].seconds > WARMED_FROM_SECONDS)
                own.append(self.run(contender, warm=warm))
                if turn < self.repeats:
                    self.check(contender, expected, ordered)
        return [min(own) for own in timings]

    def against_peers(
        self, ours: Contender, peers: Sequence[Contender], ordered: bool = True, repeats: int = 1
    ) -> tuple[Timing, list[Timing]]:
        """Our time and the peers', fastest first. The first peer given is the reference."""
        peers = [peer for peer in peers if peer.name not in self.skipped_peers] or peers
        expected = self.expected(peers[0], ordered)
        contenders = [ours, *peers] if self.times_peers else [ours]
        timing, *others = self.race([(each, expected) for each in contenders], ordered, repeats)
        return timing, sorted(others)


Workload = Callable[[Bench], Row]


def speedup(
    timings: tuple[Timing, list[Timing]], first: Target | None = None, goal: Target | None = None
) -> Row:
    """How many times faster than the fastest peer."""
    ours, peers = timings
    figure = peers[0].seconds / ours.seconds if peers else None
    return Row(ours.with_cpu(), ", ".join(map(str, peers)), figure, first, goal)


def cost(ours: Timing, base: Timing, ceiling: float) -> Row:
    """How many times as long as `base`."""
    return Row(ours.with_cpu(), str(base), ours.seconds / base.seconds, goal=at_most(ceiling))
