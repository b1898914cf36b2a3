"""The other tools: where they come from, and the fastest honest way to ask each for a result."""

import importlib.metadata
import os
import platform
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

OUT = "out"
GCIDE = Path("/usr/share/dictd/gcide.dict.dz")
STDIN = Path("/dev/stdin")
CODECS = {"gzip": ".gz", "zstd": ".zst", "bzip2": ".bz2", "xz": ".xz", "lz4": ".lz4"}

WORD_MAPPER = """mawk '{ for (i = 1; i <= NF; i++) print $i "\\t1" }'"""
# Joining "" makes the comparison one of text: to awk, "1" and "1.0" are the same number.
WORD_REDUCER = (
    """mawk -F '\\t' '$1 "" != k { if (n) print k "\\t" n; k = $1 ""; n = 0 } { n += $2 } """
    """END { if (n) print k "\\t" n }'"""
)
UNIQ_AS_TOTALS = r"uniq -c | sed -E 's/^ *([0-9]+) (.*)/\2\t\1/'"


@dataclass(frozen=True)
class Contender:
    name: str
    words: list[str]
    # Otherwise the command itself makes `OUT`.
    to_stdout: bool = True

    def fed_by(self, producer: str) -> "Contender":
        text = f"{producer} | {shlex.join(self.words)}"
        return Contender(self.name, ["sh", "-c", text], self.to_stdout)

    def on_core(self, index: int) -> "Contender":
        core = sorted(os.sched_getaffinity(0))[index]
        return Contender(self.name, ["taskset", "-c", str(core), *self.words], self.to_stdout)


def shell(name: str, text: str) -> Contender:
    return Contender(name, ["sh", "-c", text])


def quoted(path: Path) -> str:
    return shlex.quote(str(path))


def cores() -> int:
    return len(os.sched_getaffinity(0))


@dataclass(frozen=True)
class Peers:
    # A search path that starts with the newest GNU coreutils.
    path: str
    duckdb_binary: Path

    @staticmethod
    def install(cache: Path) -> "Peers":
        coreutils = cache / "coreutils"
        if not coreutils.exists() and shutil.which("micromamba"):
            create = ["micromamba", "create", "-qy", "-c", "conda-forge", "-p", str(coreutils)]
            subprocess.run([*create, "coreutils"], check=True, stdout=sys.stderr)
        programs = ["mawk", "parallel", *CODECS]
        missing = [
            {"xz": "xz-utils"}.get(name, name) for name in programs if not shutil.which(name)
        ]
        missing += [] if GCIDE.exists() else ["dict-gcide"]
        if missing and not (os.geteuid() == 0 and shutil.which("apt-get")):
            sys.exit(f"install these packages first: {' '.join(missing)}")
        if missing:
            for step in (["update"], ["install", "-y", "--no-install-recommends", *missing]):
                subprocess.run(["apt-get", "-q", *step], check=True, stdout=sys.stderr)
        # The `duckdb` on the PATH is a Python script that would add its own start-up.
        duckdb = importlib.metadata.distribution("duckdb-cli").locate_file("duckdb_cli/duckdb")
        return Peers(f"{coreutils / 'bin'}:{os.environ['PATH']}", Path(str(duckdb)))

    def describe(self) -> str:
        def first_line(program: str) -> str:
            words = [program, "--version"]
            return subprocess.check_output(
                words, env={**os.environ, "PATH": self.path}, text=True
            ).split("\n")[0]

        versions = [
            first_line("sort"),
            first_line("parallel"),
            f"DuckDB {importlib.metadata.version('duckdb-cli')}",
            f"Polars {importlib.metadata.version('polars')}",
            f"chdb {importlib.metadata.version('chdb')}",
        ]
        info = Path("/proc/cpuinfo").read_text().splitlines()
        models = (line.split(": ")[1] for line in info if line.startswith("model name"))
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
        machine = f"{cores()} cores of {next(models, platform.machine())}, {memory:.0f} GiB"
        return f"{machine}; {', '.join(versions)}"

    def duckdb(self, source: Path, query: str, columns: str = "line: 'VARCHAR'") -> Contender:
        """Runs `query` on the table `t`, whose rows are lines, or tab-separated `columns`."""
        delimiter = "\t" if "," in columns else "\x01"
        files = source / "*" / "*" if source.is_dir() else source
        table = (
            f"read_csv('{files}', columns = {{{columns}}}, delim = '{delimiter}', quote = '', "
            "escape = '', header = false, auto_detect = false)"
        )
        return self.duckdb_on(table, query)

    def duckdb_on(self, table: str, query: str) -> Contender:
        sql = (
            f"COPY (WITH t AS (FROM {table}) {query}) "
            f"TO '{OUT}' (FORMAT csv, DELIMITER '\t', QUOTE '', ESCAPE '', HEADER false)"
        )
        return Contender("DuckDB", [str(self.duckdb_binary), "-c", sql], to_stdout=False)

    def clickhouse(self, query: str, form: str = "TSVRaw") -> Contender:
        sql = f"{query} INTO OUTFILE '{OUT}' FORMAT {form}"
        words = [sys.executable, "-I", "-c", f"import chdb; chdb.query({sql!r})"]
        return Contender("ClickHouse", words, to_stdout=False)

    def clickhouse_lines(self, source: Path, query: str) -> Contender:
        """`query` has `{}` in place of the table, whose one column is `line`."""
        files = source / "*" / "*" if source.is_dir() else source
        return self.clickhouse(query.format(f"file('{files}', LineAsString)"))

    def polars(self, job: str, source: Path) -> Contender:
        script = Path(__file__).with_name("polars_jobs.py")
        files = source / "*" / "*" if source.is_dir() else source
        words = [sys.executable, "-I", str(script), job, str(files), OUT]
        return Contender("Polars", words, to_stdout=False)

    def gnu_sort(self, source: Path, *flags: str) -> Contender:
        return Contender("GNU", ["sort", "-S", "8G", f"--parallel={cores()}", *flags, str(source)])

    def sorts(self, source: Path) -> list[Contender]:
        return [
            self.gnu_sort(source),
            self.duckdb(source, "FROM t ORDER BY line NULLS FIRST"),
            self.polars("sort", source),
            self.clickhouse_lines(source, "SELECT line FROM {} ORDER BY line"),
        ]

    def numeric_sorts(self, source: Path) -> list[Contender]:
        table = f"file('{source}', TSVRaw, 'url String, n Int32')"
        return [
            self.gnu_sort(source, "-k2,2n", "-k1,1"),
            self.duckdb(source, "FROM t ORDER BY n, url", "url: 'VARCHAR', n: 'INTEGER'"),
            self.polars("sort-numeric", source),
            self.clickhouse(f"SELECT * FROM {table} ORDER BY n, url"),
        ]

    def integer_sorts(self, source: Path) -> list[Contender]:
        return [
            self.gnu_sort(source, "-n"),
            self.duckdb(source, "FROM t ORDER BY n", "n: 'BIGINT'"),
            self.polars("sort-integers", source),
            self.clickhouse(f"SELECT n FROM file('{source}', TSVRaw, 'n Int64') ORDER BY n"),
        ]

    def float_sorts(self, source: Path) -> list[Contender]:
        """Each keeps the text, since a float that is written back is spelt otherwise."""
        return [
            self.gnu_sort(source, "-g"),
            self.duckdb(source, "FROM t ORDER BY line::DOUBLE"),
            self.polars("sort-floats", source),
            self.clickhouse_lines(source, "SELECT line FROM {} ORDER BY toFloat64(line)"),
        ]

    def word_counts(self, source: Path) -> list[Contender]:
        query = (
            "SELECT word, count(*) FROM (SELECT unnest(string_split(line, ' ')) AS word FROM t) "
            "WHERE word <> '' GROUP BY word ORDER BY word"
        )
        split = (
            "SELECT word, count() FROM {} ARRAY JOIN splitByChar(' ', line) AS word "
            "WHERE word <> '' GROUP BY word ORDER BY word"
        )
        return [
            self.duckdb(source, query),
            self.polars("count-words", source),
            self.clickhouse_lines(source, split),
        ]

    def line_counts(self, source: Path) -> list[Contender]:
        return [
            shell("GNU", f"{shlex.join(self.gnu_sort(source).words)} | {UNIQ_AS_TOTALS}"),
            self.duckdb(source, "SELECT line, count(*) FROM t GROUP BY line ORDER BY line"),
            self.polars("count-lines", source),
            self.clickhouse_lines(
                source, "SELECT line, count() FROM {} GROUP BY line ORDER BY line"
            ),
        ]

    def script_jobs(self, source: Path) -> list[Contender]:
        """The word count through `mawk`: as one pipeline, and mapped and sorted on every core."""
        pipeline = f"{WORD_MAPPER} {quoted(source)} | sort -S 8G | {WORD_REDUCER}"
        each = shlex.quote(f"{WORD_MAPPER} | sort -S 4G --parallel=1 > tmp/run.{{#}}")
        parallel = (
            f"parallel --will-cite --pipepart --block -1 -j {cores()} -a {quoted(source)} {each}"
            f" && sort -m tmp/run.* | {WORD_REDUCER}"
        )
        return [shell("pipeline", pipeline), shell("parallel", parallel)]
