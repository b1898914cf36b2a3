"""Each test gets a folder, a home and a scratch folder of its own, and may start real servers."""

import json
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest

import plimsoll

BINARY = Path(sys.executable).with_name("plimsoll")
# Turns a hang into a failure. It is no speed target.
PATIENCE = 120


@pytest.fixture(autouse=True)
def sandbox(tmp_path, monkeypatch):
    for name in ("work", "home", "tmp"):
        (tmp_path / name).mkdir()
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    monkeypatch.setenv("PLIMSOLL_TMPDIR", str(tmp_path / "tmp"))
    for name in ("XDG_STATE_HOME", "XDG_CONFIG_HOME"):
        monkeypatch.delenv(name, raising=False)
    with plimsoll.session(cores=2, quiet=True):
        yield tmp_path


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def write_script(text, name="job.py"):
    Path(name).write_text("import plimsoll\n" + textwrap.dedent(text))
    return [sys.executable, name]


def run(command, succeeds=True, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, **options)
    assert (done.returncode == 0) == succeeds, done.stdout + done.stderr
    return done


def run_script(text, succeeds=True):
    return run(write_script(text), succeeds)


def joined(folder):
    assert Path(folder, "_SUCCESS").exists()
    return b"".join(part.read_bytes() for part in sorted(Path(folder).glob("part-*"))).decode()


@pytest.fixture
def serve(sandbox):
    """Starts a task server in a folder of its own, and returns its address."""
    servers = []

    def start(*arguments):
        folder = sandbox / f"node-{len(servers)}"
        folder.mkdir()
        command = [BINARY, "serve", "--listen=0", "--status-listen=0", "--log-format=json"]
        with (folder / "log").open("w") as log:
            servers.append(subprocess.Popen([*command, *arguments], cwd=folder, stderr=log))
        wait_until(lambda: "task_address" in (folder / "log").read_text())
        lines = map(json.loads, (folder / "log").read_text().splitlines())
        return next(line["task_address"] for line in lines if "task_address" in line)

    yield start
    for server in servers:
        server.kill()
        server.wait()
