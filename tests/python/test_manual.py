"""Runs the commands that the tutorial and the README show."""

import gzip
import json
import os
import re
import select
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest
from conftest import BINARY, PATIENCE, joined, wait_until

ROOT = Path(__file__).resolve().parents[2]

# Only a job that is slow enough prints these.
PROGRESS_LINE = r"(?m)^plimsoll: job \w{8}: .*\n"
# What differs between two runs of a command, and what stands for it when outputs are compared.
VARYING = [
    (PROGRESS_LINE, ""),
    (r"\S+ +\S+ +\d{4}-\d\d-\d\d \d\d:\d\d", "USER HOST DATE"),
    (r"(?m)(^|job +|logs )[0-9a-f]{8}\b", r"\1ID"),
    (r"127\.0\.0\.1:\d+", "ADDRESS"),
    (r"\b(\d+m \d+s|[\d.]+ m?s)\b", "TIME"),
    (r"\b[\d.]+ (B|KiB|MiB|GiB)\b", "SIZE"),
    (r"try --memory \w+", "try --memory SIZE"),
    (r" +", " "),  # Columns are as wide as their values.
]


def without_what_varies(output):
    for pattern, replacement in VARYING:
        output = re.sub(pattern, replacement, output)
    return output


class Shell:
    """One bash that takes commands one at a time, as a reader would type them."""

    def __init__(self, output_file):
        self.output_file = output_file
        # The manual shows a machine with two cores.
        settings = {"PATH": f"{BINARY.parent}:{os.environ['PATH']}", "PLIMSOLL_CORES": "2"}
        self.bash = subprocess.Popen(
            ["bash", "-o", "pipefail"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | settings,
            start_new_session=True,
        )
        self.real_addresses = {}

    def run(self, command):
        """Returns the command's exit status, and all that it printed."""
        server = re.fullmatch(r".* serve --listen (\d+) .*2> *(\S+) &", command)
        if server:
            return self.start_server(command, *server.groups())
        for nodes in re.findall(r"--nodes[ =](\S+)", command):
            # A node that this test did not start is a KeyError, and is never contacted.
            addresses = [self.real_addresses[node] for node in nodes.split(",")]
            command = command.replace(nodes, ",".join(addresses))
        return self.send(command)

    def start_server(self, command, shown_port, log_name):
        """Takes a free port in place of the page's, and waits until the server listens."""
        outcome = self.send(command.replace(f"--listen {shown_port}", "--listen 0"))
        log = Path(log_name)
        wait_until(lambda: log.exists() and "status_address" in log.read_text())
        address = re.search(r"task_address=(\S+)", log.read_text())[1]
        self.real_addresses[f"127.0.0.1:{shown_port}"] = address
        return outcome

    def send(self, command):
        self.bash.stdin.write(f"{{ {command}\n}} </dev/null >'{self.output_file}' 2>&1; echo $?\n")
        self.bash.stdin.flush()
        has_ended, _, _ = select.select([self.bash.stdout], [], [], PATIENCE)
        assert has_ended, command
        return int(self.bash.stdout.readline()), self.output_file.read_text()

    def close(self):
        with suppress(ProcessLookupError):
            os.killpg(self.bash.pid, signal.SIGKILL)
        self.bash.communicate()


@pytest.fixture
def shell(sandbox):
    shell = Shell(sandbox / "printed")
    yield shell
    shell.close()


def code_blocks(page):
    return re.findall(r"(?ms)^```(\w+)\n(.*?)^```$", (ROOT / page).read_text())


def commands_and_outputs(console_block):
    """A command follows `$ `, and goes on after a backslash. The lines below are its output."""
    return re.findall(r"(?m)^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", console_block)


def tutorial_steps():
    for language, block in code_blocks("docs/tutorial.md"):
        if language == "sh":
            yield block, ""
        else:
            assert language == "console"
            yield from commands_and_outputs(block)


def test_the_tutorial(shell):
    steps = list(tutorial_steps())
    assert steps
    for command, shown in steps:
        status, printed = shell.run(command)
        assert without_what_varies(printed) == without_what_varies(shown), command
        shows_an_error = re.search(r"(?m)^plimsoll: .*(failed|already exists)", shown)
        assert (status != 0) == bool(shows_an_error), command


def readme_commands():
    for language, block in code_blocks("README.md"):
        if language == "sh":
            for line in block.replace("\\\n", "").splitlines():
                command = line.replace("cargo run --release --", "plimsoll")
                if command.startswith("plimsoll "):
                    yield " ".join(command.split(" #")[0].split())


README_INPUTS = {
    "big.txt": "a 10\nc 9\nb 200\n",
    "crawl/0.jsonl": '{"text":"ebb"}\n{"text":"flood"}\n',
    "crawl/1.jsonl": '{"text":"ebb"}\n',
    "ships.csv": "id,name\n9,Bea\n7,Ann\n",
    "trips.csv": "id,port\n7,Ayr\n8,Oban\n",
    "logs/monday": "get\nput\nget\n",
    "map.py": "#!/usr/bin/env python3\nprint(open(0).read().upper(), end='')\n",
    "reduce.py": "#!/usr/bin/env python3\nfor line in set(open(0)): print(line, end='')\n",
    "job.yaml": (
        "steps:\n"
        "  counts: {verb: count, input: logs}\n"
        "  ranking: {verb: sort, from: counts, key: '2,2n', output: ranking}\n"
    ),
    "in": "one\ntwo\nthree\n",
}


def make_readme_inputs():
    for name, text in README_INPUTS.items():
        path = Path(name)
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
        if name.endswith(".py"):
            path.chmod(0o755)
    Path("visits.csv.gz").write_bytes(gzip.compress(b"page,country\n/,NO\n/a,IE\n/b,NO\n"))
    Path("examples").symlink_to(ROOT / "examples")


def check_readme_result(command, printed):
    if "harbour.txt" in command:
        assert {"the\t14", "ship\t6"} <= set(joined("counts").splitlines())
    elif "sort -k2,2n" in command:
        assert Path("sorted.txt").read_text() == "c 9\na 10\nb 200\n"
    elif "sort big.txt" in command:
        assert Path("sorted.txt").read_text() == "a 10\nb 200\nc 9\n"
    elif "visits.csv.gz" in command:
        assert printed == "IE\t1\nNO\t2\n"
    elif "corpus.jsonl" in command:
        lines = Path("corpus.jsonl").read_text().splitlines()
        assert sorted(json.loads(line)["text"] for line in lines) == ["ebb", "flood"]
    elif "ships.csv" in command:
        assert printed == "id,name,port\n7,Ann,Ayr\n"
    elif "map.py" in command:
        assert sorted(joined("out").split()) == ["GET", "PUT"]
        assert "succeeded" in Path("report.html").read_text().lower()
    elif "job.yaml" in command:
        assert Path("ranking").read_text() == "put\t1\nget\t2\n"
    elif "streaming" in command:
        assert joined("out").split() == ["3"]
    else:
        pytest.fail(f"add a check for this new command of the README: {command}")


@pytest.mark.parametrize("command", list(readme_commands()))
def test_a_command_of_the_readme(command, shell, serve):
    make_readme_inputs()
    if "--nodes" in command:
        shell.real_addresses = {node: serve() for node in ("a1", "a2", "a3")}
    status, printed = shell.run(command)
    assert status == 0, printed
    check_readme_result(command, re.sub(PROGRESS_LINE, "", printed))
