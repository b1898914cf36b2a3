"""Whole scripts: their own modules and classes, clusters, and resuming."""

import doctest
import re
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import joined, run, run_script, write_script

import plimsoll

ROOT = Path(__file__).parents[2]


def test_own_modules_and_classes_reach_nodes_that_lack_them(serve):
    Path("tides").mkdir()
    Path("tides/__init__.py").write_text("from .units import FEET\n")
    Path("tides/units.py").write_text("FEET = 3\n")
    Path("lazy.py").write_text("import lazier\nOFFSET = lazier.OFFSET\n")
    Path("lazier.py").write_text("OFFSET = 100\n")
    done = run_script(f"""
        import collections, os, shutil, tides

        Reading = collections.namedtuple("Reading", "port feet")

        def convert(n):
            # From here on, only what has been shipped can be imported.
            shutil.rmtree("tides", ignore_errors=True)
            for name in set(os.listdir()) & {{"lazy.py", "lazier.py"}}:
                os.remove(name)
            import lazy
            return Reading(n % 2, n * tides.FEET + lazy.OFFSET)

        with plimsoll.session(nodes={[serve("--cores=1"), serve("--cores=1")]}):
            readings = plimsoll.from_items(range(3)).map(convert).sort("port").collect()
        print(readings, all(type(reading) is Reading for reading in readings))
        """)
    readings = "Reading(port=0, feet=100), Reading(port=0, feet=106), Reading(port=1, feet=103)"
    assert done.stdout == f"[{readings}] True\n"


def test_an_edited_module_is_not_served_by_an_old_worker():
    run_script("""
        import importlib, pathlib, sys
        sys.dont_write_bytecode = True
        for factor in (2, 30):
            pathlib.Path("helper.py").write_text(f"def scale(n): return n * {factor}")
            importlib.invalidate_caches()
            helper = importlib.reload(importlib.import_module("helper"))
            assert plimsoll.from_items([1]).map(helper.scale).collect() == [factor]
        """)


RESUMED = """
    import dataclasses, os, time
    {preamble}
    SKIPPED = {{"a", "b", "c", "d"}}

    @dataclasses.dataclass
    class Word:
        text: str

    def parse(line):
        with open("mapped", "a") as log:
            log.write(".")
        # Work is saved once a job has lasted some seconds.
        time.sleep(5.5 if line == "slow" and not os.path.exists("hurry") else 0)
        return Word(line{change})

    def report(text, words):
        yield text, {total}

    with plimsoll.session({settings}):
        words = plimsoll.read_lines("in.txt").map(parse).filter(lambda w: w.text not in SKIPPED)
        words{persist}.group_by("text", report).{sink}
    """


@pytest.mark.parametrize("variant", ["local", "nodes", "persisted", "collected"])
def test_mending_the_last_function_keeps_the_work_before_it(variant, serve):
    Path("in.txt").write_text("tide\nslow\na\ntide\n")
    nodes = f"nodes={[serve(), serve()]}," if variant == "nodes" else ""
    sink = "write_lines('out')"
    if variant == "collected":
        sink = "collect() == [('slow', 1), ('tide', 2)] or exit(5)"
    persist = ".persist()" if variant == "persisted" else ""
    parts = {"preamble": "", "change": "", "persist": persist, "sink": sink}
    settings = nodes + "resume=True"
    failed = run_script(RESUMED.format(**parts, total="len(words)", settings=nodes), False)
    assert "has no len()" in failed.stderr

    parts |= {"preamble": "import re  # Every line moves.\n", "total": "len(list(words))"}
    if variant == "local":
        refused = run_script(RESUMED.format(**parts, settings=""), succeeds=False)
        assert "set the session's resume to true" in refused.stderr
    run_script(RESUMED.format(**parts, settings=settings))
    assert Path("mapped").read_text() == "...."
    assert variant == "collected" or joined("out") == "slow\t1\ntide\t2\n"
    assert not list(Path("../tmp").glob("*persisted*"))


def test_a_changed_function_does_not_get_old_work():
    Path("in.txt").write_text("tide\nslow\n")
    parts = {"preamble": "", "persist": "", "sink": "write_lines('out')", "settings": "resume=True"}
    run_script(RESUMED.format(**parts, change="", total="len(words)"), succeeds=False)
    Path("hurry").touch()
    run_script(RESUMED.format(**parts, change=".upper()", total="1"))
    assert joined("out") == "SLOW\t1\nTIDE\t1\n"


IDENTITY = """
    import dataclasses, enum, functools, re, helper
    from helper import imported
    from plimsoll._identity import Walk

    class Tide(enum.Enum):
        EBB = 1

    @dataclasses.dataclass
    class Scale:
        factor: int = 2
        @property
        def double(self):
            return self.factor * 12

    @functools.cache
    def cached(n):
        return n + 13

    def outer(offset):
        def f(n, pattern=re.compile("a14"), scale=Scale(15)):
            import lazy
            return n in {"x16", "y", "z"}, Tide.EBB, cached(offset), TABLE, imported, helper.VALUE
        return functools.partial(f, 17)

    TABLE = {"key": [18, {19.5, "set"}]}
    print(Walk().identity(outer(20)))
    """


def test_an_identity_follows_all_that_a_function_uses_and_nothing_else():
    files = {"job.py": IDENTITY, "helper.py": "VALUE = 21\ndef imported(): 22", "lazy.py": "23"}

    def identity(old="", new=""):
        for name, text in files.items():
            Path(name).write_text(text.replace(old, new))
        script = write_script(files["job.py"].replace(old, new))
        return run([sys.executable, "-B", script[1]]).stdout

    first = identity()
    assert identity("    class Tide", "    unused = 1\n\n    class Tide") == first
    changed = [identity(str(number), "99") for number in range(12, 24)]
    assert len({first, *changed}) == 13


def test_programs_are_not_slowed_by_pythonunbuffered(monkeypatch):
    monkeypatch.setenv("PYTHONUNBUFFERED", "1")
    command = [sys.executable, "-c", "import sys; print(sys.stdout.write_through)"]
    assert plimsoll.from_items([""]).pipe(command).collect() == ["False"]
    with plimsoll.session(env={"PYTHONUNBUFFERED": "1"}, quiet=True):
        assert plimsoll.from_items([""]).pipe(command).collect() == ["True"]


def test_progress_and_a_summary_are_shown():
    done = run_script("""
        import time
        slow = lambda n: time.sleep(2.5) or plimsoll.counter("naps").add(1) or n
        plimsoll.from_items([1]).map(slow).write_lines("out")
        """)
    assert "map" in done.stderr and "out" in done.stderr and "naps" in done.stderr


@pytest.mark.parametrize("module", ["_counter", "_dataset", "_session", "_sources", ""])
def test_the_examples_in_docstrings(module):
    names = {name: getattr(plimsoll, name) for name in plimsoll.__all__}
    results = doctest.testmod(sys.modules[f"plimsoll.{module}".rstrip(".")], globs=names)
    assert results.attempted and not results.failed


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_the_first_job_of_a_page(page):
    Path("examples").symlink_to(ROOT / "examples")
    program, printed = re.search(
        r"```python\n(.*?)```\n+.*?```text\n(.*?)```", (ROOT / page).read_text(), re.S
    ).groups()
    assert run([sys.executable, "-c", program]).stdout == printed


def test_type_checkers_follow_a_record_down_a_chain():
    Path("typed.py").write_text(
        "import plimsoll\n"
        "class Model:\n"
        "    def __call__(self, batch: list[str]) -> list[float]: return []\n"
        "words = plimsoll.read_lines('in').flat_map(str.split)\n"
        "reveal_type(words.count_by().filter(lambda pair: pair[1] > 1).collect())\n"
        "reveal_type(words.map_batches(Model, 8).map(lambda x: [x]).take(1))\n"
        "reveal_type(words.map(int).collect())\n"
    )
    said = subprocess.check_output(
        [sys.executable, "-m", "mypy", "--strict", "typed.py"], text=True
    )
    types = re.findall(r'is "(.*)"', said.replace("builtins.", ""))
    assert types == ["list[tuple[str, int]]", "list[list[float]]", "list[int]"]


def test_the_imports_of_an_own_module_are_found():
    from plimsoll._modules import read

    text = "import a.b as c, d\nfrom e.f import (g,\n h)\nfrom . import x\n"
    text += "try: import i; import j, \\\n k\n"
    Path("own.py").write_text(text)
    assert read(str(Path("own.py").absolute()), 0)[1] == set("adeijk")


def test_a_resumed_job_follows_the_environment_and_the_source_that_ran(monkeypatch):
    Path("helper.py").write_text("def f(n): return 1")
    script = """
        import os, pathlib, sys
        sys.dont_write_bytecode = True
        import helper
        if os.path.exists("edit"):
            pathlib.Path("helper.py").write_text("def f(n): return 22")
        with plimsoll.session(resume=True):
            numbers = plimsoll.from_items([0]).map(helper.f).map(lambda n: (n, os.environ["UNIT"]))
            numbers.write_lines("out", overwrite=True)
        """
    monkeypatch.setenv("UNIT", "feet")
    Path("edit").touch()
    run_script(script)
    Path("edit").unlink()
    Path("helper.py").write_text("def f(n): return 1")
    for unit in ("feet", "fathoms"):
        monkeypatch.setenv("UNIT", unit)
        run_script(script)
        assert joined("out") == f"1\t{unit}\n"
    assert run_script(script).stderr == ""


def test_a_persisted_dataset_is_not_replaced_by_its_twin():
    with plimsoll.session(resume=True, quiet=True):
        datasets = []
        for text in ("old", "newer"):
            Path("in.txt").write_text(text)
            datasets.append(plimsoll.read_lines("in.txt").persist())
            datasets[-1].count()
        assert [dataset.collect() for dataset in datasets] == [["old"], ["newer"]]
