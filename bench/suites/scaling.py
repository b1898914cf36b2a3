"""How time grows with the input, and what would hold back a machine with many cores."""

import os
import subprocess
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from bench.data import GB
from bench.harness import Bench, Failure, Row, Workload, at_most, cost, duration
from bench.peers import cores
from bench.suites.headline import JOBS, Job
from bench.suites.memory import MIB, Peak


def tenfold(job: Job, shape: str, size: int, flags: list[str], bench: Bench) -> Row:
    def sized(size: int) -> Job:
        return replace(job, source=lambda data: data.lines(shape, size))

    large, small = sized(size), sized(size // 10)
    entries = [(each.ours(bench, *flags), each.expected(bench)) for each in (large, small)]
    ours, base = bench.race(entries, job.is_ordered)
    return cost(ours, replace(base, name="a tenth"), ceiling=12)


@dataclass
class MainThread:
    """The CPU time of the thread that starts, plans, schedules and commits a job."""

    cpu_seconds: float = 0

    def __call__(self, process: "subprocess.Popen[bytes]") -> None:
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        self.cpu_seconds = int(Path(f"/proc/{process.pid}/schedstat").read_text().split()[0]) / 1e9


def serial_share(job: Job, bench: Bench) -> Row:
    """The share of the work during which only one core is busy, going by the cores' idle time.

    A stream of output has one writer at a time, so it is discarded. Waiting for the disk counts as
    serial, and so does a core that waits for the last task of a phase: this is an upper bound.
    """
    if cores() < 2:
        raise Failure("this takes two cores")
    checked, expected = job.ours(bench), job.expected(bench)
    bench.run(checked)
    bench.check(checked, expected, job.is_ordered)
    discarding = replace(checked, to_stdout=False)
    ours = min(bench.run(discarding, warm=bench.warms) for _ in range(bench.repeats))
    serial = max(0, cores() * ours.seconds - ours.cpu_seconds) / (cores() - 1)
    share = 100 * serial / ours.cpu_seconds
    planner = MainThread()
    bench.run(discarding, planner, bench.warms)
    planning = 100 * planner.cpu_seconds / ours.cpu_seconds
    beside = f"one core for {duration(serial)}, planner thread {planning:.1f}%"
    return Row(ours.with_cpu(), beside, share, goal=at_most(3, "%"))


def on_64_cores(job: Job, bench: Bench) -> Row:
    """Contention shows as CPU time that the same job does not need on the real cores."""
    many, expected, peak = job.ours(bench, "--cores", "64"), job.expected(bench), Peak()
    ours, base = bench.race([(many, expected), (job.ours(bench), expected)], job.is_ordered)
    bench.run(many, peak)
    figures = f"{ours.with_cpu()}, peak {peak.held_bytes / MIB:.0f} MiB"
    return Row(figures, f"{cores()} cores {base.with_cpu()}", ours.cpu_seconds / base.cpu_seconds)


def workloads() -> dict[str, Workload]:
    found: dict[str, Workload] = {}
    for name, shape in (("sort-random", "random"), ("count-words", "words"), ("script", "words")):
        found[f"tenfold/{name}"] = partial(tenfold, JOBS[name], shape, GB, [])
    spilled = ["--memory", "128M"]
    found["tenfold/sort-spilled"] = partial(tenfold, JOBS["sort-random"], "random", 4 * GB, spilled)
    for name, job in JOBS.items():
        found[f"serial/{name}"] = partial(serial_share, job)
        found[f"64-cores/{name}"] = partial(on_64_cores, job)
    return found
