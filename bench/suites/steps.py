"""A job of three steps, beside the same steps as three commands."""

from dataclasses import replace
from pathlib import Path

from bench.harness import Bench, Row, Target, Workload, speedup
from bench.peers import OUT, Contender, shell
from bench.suites.headline import urls
from bench.suites.memory import within

JOB = """steps:
  distinct: {{input: {source}, key: "1,2", reducer: "@first"}}
  totals: {{verb: count, from: distinct, key: "1,1", sum: 2}}
  ranking: {{verb: sort, from: totals, keys: ["2,2nr"], output: {out}}}
"""


def one_job(bench: Bench, source: Path) -> Contender:
    (bench.work / "job.yaml").write_text(JOB.format(source=source, out=OUT))
    return bench.plimsoll("run job.yaml")


def three_commands(bench: Bench, source: Path) -> Contender:
    commands = [
        f"run -i {source} -o distinct --key 1,2 --reducer @first",
        "count distinct -k1,1 --sum 2 -o totals",
        f"sort totals -k2,2nr -o {OUT}",
    ]
    script = " && ".join(f"{bench.binary} {command}" for command in commands)
    return replace(shell("three commands", f"{script} && rm -r distinct totals"), to_stdout=False)


def three_steps(bench: Bench) -> Row:
    source = urls(bench.data)
    apart = three_commands(bench, source)
    expected = bench.expected(apart)
    ours, base = bench.race([(one_job(bench, source), expected), (apart, expected)])
    return speedup((ours, [base]), goal=Target(1.5))


def three_steps_within(bench: Bench) -> Row:
    source = urls(bench.data)
    return within(bench, 64, one_job(bench, source), three_commands(bench, source))


def workloads() -> dict[str, Workload]:
    return {"three-steps": three_steps, "three-steps-64M": three_steps_within}
