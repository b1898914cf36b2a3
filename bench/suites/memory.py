"""Peak memory under a limit: anonymous and shared pages of the whole process tree, from outside."""

import re
import shlex
import subprocess
import sys
import time
from dataclasses import dataclass, field, replace
from pathlib import Path

from bench.data import GB, KB
from bench.harness import Bench, Row, Workload, at_most
from bench.peers import OUT, Contender

MIB = 2**20
FIELDS = re.compile(rb"^(PPid|RssAnon|RssShmem):\s+(\d+)", re.MULTILINE)

GROWING_MAPPER = """
import shutil, sys, time
held = []
for _ in range(25):
    held.append(b"x" * 10**7)
    time.sleep(0.04)
shutil.copyfileobj(sys.stdin.buffer, sys.stdout.buffer)
"""


def status(pid: int) -> dict[bytes, int]:
    try:
        text = Path(f"/proc/{pid}/status").read_bytes()
    except OSError:
        return {}
    return {name: int(value) for name, value in FIELDS.findall(text)}


def is_about_to_exec(pid: int) -> bool:
    """Such a child of `vfork` reports its parent's memory as its own."""
    forked_without_exec = 0x40
    try:
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b") ")[2].split()
    except OSError:
        return True
    return bool(int(fields[6]) & forked_without_exec)


@dataclass
class Peak:
    """Samples a process tree every 2 ms. No program measured here forks without an `exec`."""

    held_bytes: int = 0
    parents: dict[int, int] = field(default_factory=dict)

    def __call__(self, process: "subprocess.Popen[bytes]") -> None:
        while process.poll() is None:
            members = [pid for pid in self.tree(process.pid) if not is_about_to_exec(pid)]
            sizes = (status(pid) for pid in members)
            kib = sum(size.get(b"RssAnon", 0) + size.get(b"RssShmem", 0) for size in sizes)
            self.held_bytes = max(self.held_bytes, kib * 1024)
            time.sleep(0.002)

    def tree(self, root: int) -> list[int]:
        pids = [int(path.name) for path in Path("/proc").iterdir() if path.name.isdigit()]
        self.parents = {pid: self.parents.get(pid) or status(pid).get(b"PPid", 0) for pid in pids}
        members = [root]
        for member in members:
            members.extend(pid for pid, parent in self.parents.items() if parent == member)
        return members


def within(
    bench: Bench, limit_mib: int, ours: Contender, reference: Contender, ordered: bool = True
) -> Row:
    expected, peak = bench.expected(reference, ordered), Peak()
    limited = replace(ours, words=[*ours.words, "--memory", f"{limit_mib}M"])
    timing = bench.run(limited, peak)
    bench.check(limited, expected, ordered)
    return Row(timing.with_cpu(), "", peak.held_bytes / MIB, goal=at_most(limit_mib, " MiB"))


def sort_within(limit_mib: int) -> Workload:
    def workload(bench: Bench) -> Row:
        source = bench.data.lines("random", 4 * GB)
        return within(
            bench, limit_mib, bench.plimsoll("sort", source), bench.peers.gnu_sort(source)
        )

    return workload


def many_partitions(bench: Bench) -> Row:
    source = bench.data.lines("random", 4 * GB)
    ours = bench.plimsoll(f"run --reducer @identity --partitions 10000 -o {OUT} -i", source)
    return within(bench, 128, ours, bench.peers.gnu_sort(source), ordered=False)


def hot_key(bench: Bench) -> Row:
    source, flags = bench.data.lines("hot-key", 4 * GB), ["-s", "-k1,1"]
    ours = bench.plimsoll("sort", *flags, source)
    return within(bench, 128, ours, bench.peers.gnu_sort(source, *flags))


def distinct_keys(bench: Bench) -> Row:
    line_bytes = 12
    source = bench.data.lines("distinct", 50_000_000 * line_bytes)
    return within(bench, 128, bench.plimsoll("count", source), bench.peers.line_counts(source)[0])


def growing_mappers(bench: Bench) -> Row:
    source = bench.data.made("16-tasks.txt", lambda path: path.write_text("a line\n" * 100 * KB))
    mapper = shlex.join([sys.executable, "-c", GROWING_MAPPER])
    ours = bench.plimsoll(f"run --cores 4 --map-tasks 16 -o {OUT} --mapper", mapper, "-i", source)
    return within(bench, 600, ours, Contender("cat", ["cat", str(source)]))


def workloads() -> dict[str, Workload]:
    return {
        "sort-128M": sort_within(128),
        "sort-32M": sort_within(32),
        "10000-partitions": many_partitions,
        "hot-key": hot_key,
        "distinct-keys": distinct_keys,
        "growing-mappers": growing_mappers,
    }
