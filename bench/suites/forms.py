"""Each record form beside plain lines on the same bytes, and compressed input beside the peers."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from bench.data import MB
from bench.harness import Bench, Row, Target, Workload, cost, speedup
from bench.peers import CODECS, OUT, STDIN, Contender, quoted, shell
from bench.suites.headline import JOBS, TWICE

SIZE = 500 * MB
CEILING = 1.5


@dataclass(frozen=True)
class Form:
    shape: str
    flags: str
    # Shell text that gives the same bytes from its standard input.
    by_hand: str = "sort -S 8G"
    plain_flags: str = ""

    def reference(self, source: Path) -> Contender:
        return shell("GNU", f"({self.by_hand}) <{quoted(source)}")

    def __call__(self, bench: Bench) -> Row:
        source = bench.data.lines(self.shape, SIZE)
        ours = bench.plimsoll(f"sort {self.flags}", source)
        plain = bench.plimsoll(f"sort {self.plain_flags}", source, name="lines")
        sorted_lines = bench.expected(bench.peers.gnu_sort(source, *self.plain_flags.split()))
        entries = [(ours, bench.expected(self.reference(source))), (plain, sorted_lines)]
        timing, base = bench.race(entries)
        return cost(timing, base, CEILING)


FORMS = {
    "delimiter": Form("delimited", r"--record-delimiter '<|>\n'"),
    "markers": Form("marked", r"--record-open '<r>' --record-close '</r>\n'"),
    "four-lines": Form(
        "fastq", "--lines-per-record 4", r"paste - - - - | sort -S 8G | tr '\t' '\n'"
    ),
    "fixed-length": Form("random", "--record-length 100"),
    "csv": Form("csv", "--csv -k1,1", "sort -S 8G -t, -k1,1", "-t, -k1,1"),
    "header": Form("random", "--header", 'read -r header; echo "$header"; sort -S 8G'),
}


def whole_files(bench: Bench) -> Row:
    source = bench.data.lines("random", SIZE)
    folder, job = bench.data.small_files(source, 50), f"run --mapper cat -o {OUT} -i"
    ours = bench.plimsoll(job, folder, "--whole-files")
    plain = bench.plimsoll(job, folder, name="lines")
    expected = bench.expected(Contender("cat", ["cat", str(source)]))
    timing, base = bench.race([(ours, expected), (plain, expected)])
    return cost(timing, base, CEILING)


def indexed(bench: Bench) -> Row:
    """One index entry for each line of 100 bytes, beside a file of the lines that they make."""
    source = bench.data.lines("random", SIZE)
    entries = r"""mawk '{ printf "%d\t%d\n", at, at + length; at += length + 1 }'"""
    index = bench.data.filtered(source, ".index", entries)
    joined = bench.data.filtered(source, ".joined", f"paste {quoted(index)} -")
    ours = bench.plimsoll("sort -t '\t' -k3 --index-fields 1,2 --index", index, source)
    plain = bench.plimsoll("sort -t '\t' -k3", joined, name="lines")
    expected = bench.expected(bench.peers.gnu_sort(joined, "-t", "\t", "-k3"))
    timing, base = bench.race([(ours, expected), (plain, expected)])
    return cost(timing, base, CEILING)


def compressed(name: str, codec: str, target: Target | None, bench: Bench) -> Row:
    job = JOBS[name]
    source = job.source(bench.data) if target else bench.data.lines("words", 100 * MB)
    packed = bench.data.filtered(source, CODECS[codec], f"{codec} -1")
    peers = [peer.fed_by(f"{codec} -dc {quoted(packed)}") for peer in job.peers(bench.peers, STDIN)]
    return speedup(
        bench.against_peers(bench.plimsoll("", *job.arguments, packed), peers), goal=target
    )


def workloads() -> dict[str, Workload]:
    return {
        **FORMS,
        "whole-files": whole_files,
        "index": indexed,
        "gzip-sort": partial(compressed, "sort-urls", "gzip", TWICE),
        **{
            f"{codec}-count": partial(
                compressed, "count-words", codec, TWICE if codec == "gzip" else None
            )
            for codec in CODECS
        },
    }
