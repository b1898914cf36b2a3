"""Times Plimsoll beside its peers, checks every output, and exits 1 if a target is missed."""

import argparse
import fnmatch
import sys
import tempfile
from pathlib import Path

from bench.build import cargo_build
from bench.data import Data
from bench.harness import Bench, Failure, Row
from bench.peers import Peers
from bench.suites import SUITES


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    add = parser.add_argument
    add(
        "workloads",
        nargs="*",
        default=["headline"],
        help=f"a suite ({', '.join(SUITES)}) or a glob on SUITE/NAME; default: headline",
    )
    add("--list", action="store_true", help="print the chosen workloads' names")
    add("--binary", type=Path, help="default: a release build of this tree")
    add("--no-peers", action="store_true", help="time Plimsoll alone; outputs are still checked")
    add("--skip-peer", action="append", default=[], metavar="NAME", help="leave this peer out")
    add("--cold", action="store_true", help="do not touch free memory before each command")
    add("--repeats", type=int, default=3, help="the best of this many runs counts")
    add("--scale", type=float, default=1.0, help="multiplies the size of generated inputs")
    add("--huge", action="store_true", help="add the rows of 2 GB and 10 GB")
    add("--require", choices=["first", "goal", "none"], default="goal", help="target to meet")
    add("--cache", type=Path, required=True, help=argparse.SUPPRESS)
    return parser.parse_args()


def is_chosen(name: str, patterns: list[str]) -> bool:
    return any(fnmatch.fnmatch(name, p) or fnmatch.fnmatch(name, f"{p}/*") for p in patterns)


def main() -> int:
    options = parse_arguments()
    cache = options.cache.resolve()
    chosen = {
        f"{suite}/{name}": workload
        for suite, workloads in SUITES.items()
        for name, workload in workloads().items()
        if is_chosen(f"{suite}/{name}", options.workloads) and (options.huge or "GB" not in name)
    }
    if not chosen:
        sys.exit(f"no workload matches {' '.join(options.workloads)}; try --list '*'")
    if options.list:
        print(*chosen, sep="\n")
        return 0

    binary = (options.binary or cargo_build()).resolve()
    peers = Peers.install(cache)
    print(peers.describe(), end="\n\n")
    print("| Workload | Plimsoll | Beside | Figure | First | Goal | Verdict |")
    print("|---|---|---|---|---|---|---|", flush=True)
    failed = False
    data = Data(cache / "data", options.scale)
    for name, workload in chosen.items():
        with tempfile.TemporaryDirectory(prefix="work-", dir=cache) as work:
            settings = (options.repeats, not options.no_peers, options.skip_peer, not options.cold)
            bench = Bench(binary, peers, data, Path(work), *settings)
            try:
                row = workload(bench)
            except Failure as failure:
                print(f"{name}: {failure}", file=sys.stderr)
                row = Row("", "", verdict="FAILED")
        print("|", " | ".join([name, *row.cells()]), "|", flush=True)
        failed |= row.misses(options.require)
    return int(failed)


sys.exit(main())
