"""What a user is told when a job fails, and the records that are set aside so that it does not."""

import ctypes
import operator
import os
import sys
import threading
from pathlib import Path

import pytest
from conftest import run_script

import plimsoll
from plimsoll import JobError, from_items


def test_an_exception_comes_with_its_traceback_record_and_line():
    Path("in.txt").write_text("4\n" * 70_000 + "0\n" + "2\n" * 1000)
    done = run_script(
        """
        def invert(n):
            return 1 / n

        plimsoll.read_lines("in.txt").map(int).map(invert).count_by().write_lines("out")
        """,
        succeeds=False,
    )
    for text in [
        "plimsoll.JobError: ZeroDivisionError: division by zero",
        'job.py", line 4, in invert\n',
        "return 1 / n",
        "record: 0\n",
        "from: in.txt, line 70001",
    ]:
        assert text in done.stderr
    assert not Path("out").exists()


def test_a_failing_group_is_named_by_its_key():
    with pytest.raises(JobError, match=r"(?s)IndexError.*key: 1"):
        from_items([0, 0, 1]).group_by(None, lambda key, ns: [list(ns)[1]]).collect()


def test_a_function_that_does_not_pickle_names_the_variable():
    lock = threading.Lock()
    with pytest.raises(TypeError, match="uses `lock`.*give a class"):
        from_items([1]).map(lambda n: lock.locked())
    numbers = from_items([1])
    with pytest.raises(TypeError, match="collect"):
        numbers.map(lambda n: numbers.count())
    with pytest.raises(JobError, match="generator cannot be pickled"):
        numbers.map(lambda n: (n for _ in "ab")).collect()


@pytest.mark.parametrize(
    ("key", "cause"),
    [([1], "a list"), ((1, {}), "a dict"), (frozenset(), "frozenset"), (float("nan"), "NaN")],
)
def test_a_key_of_the_wrong_type(key, cause):
    for call in ("count_by", "sort", "distinct"):
        with pytest.raises(JobError, match=f"{cause} cannot be a key"):
            getattr(from_items([1]), call)(lambda _: key).collect()


@pytest.mark.parametrize("result", [None, 3, ("user", 3), {"user": 3}, "text"])
def test_one_record_is_not_taken_for_several(result):
    with pytest.raises(JobError, match="must yield its records"):
        from_items([1]).group_by(None, lambda key, records: result).collect()


def test_a_group_cannot_be_read_late():
    def keep(key, records, kept=[]):  # noqa: B006
        kept.append(records)
        try:
            return list(kept[0]) if len(kept) == 2 else []
        except JobError:
            return []

    with plimsoll.session(cores=1, quiet=True), pytest.raises(JobError, match="after its function"):
        from_items(range(100)).group_by(None, keep).collect()


@pytest.mark.parametrize(
    ("crash", "cause"),
    [
        (lambda: ctypes.string_at(0), r"(?s)SIGSEGV.*test_errors.py"),
        (lambda: os._exit(0), "exited in the middle"),
        (lambda: os._exit(9), "exit status 9"),
        (lambda: sys.exit(0), "SystemExit"),
    ],
)
def test_a_worker_that_dies_fails_the_job_and_not_the_session(crash, cause):
    with pytest.raises(JobError, match=cause):
        from_items(range(10)).map(lambda n: crash() if n == 5 else n).collect()
    assert from_items(range(3)).map(str).collect() == ["0", "1", "2"]


def test_a_worker_that_dies_once_costs_nothing():
    def fragile(n):
        plimsoll.counter("survivors").add(1)
        if n == 40_000 and not os.path.exists("died"):
            open("died", "w").close()
            os._exit(1)
        return n

    assert from_items(range(50_000)).map(fragile).collect() == list(range(50_000))
    assert plimsoll.counter("survivors").value == 50_000


def test_a_node_with_another_python(serve):
    pretender = Path("python").absolute()
    pretender.write_text(
        f'#!/bin/sh\nexec {sys.executable} -c "import sys; sys.version_info = (3, 6)\n$2"\n'
    )
    pretender.chmod(0o755)
    session = plimsoll.session(nodes=serve(), python=str(pretender), quiet=True)
    with session, pytest.raises(JobError, match=r"(?s)127.0.0.1.*is Python 3.6, but.*install that"):
        from_items([1]).map(str).collect()


def test_a_missing_module():
    def needs_a_module(n):
        import tide_tables

        return tide_tables

    with pytest.raises(JobError, match=f"hint: install tide_tables for {sys.executable} on"):
        from_items([1]).map(needs_a_module).collect()


def halves(record):
    plimsoll.counter("good").add(1)
    yield record["n"] % 5, 1
    yield record["n"] % 5, 1 // (record["n"] % 1000 != 7)


@pytest.mark.parametrize("finish", ["sum_by", "reduce_by", "batches"])
def test_bad_records_are_set_aside_whole(finish):
    lines = [b'{"n": %d}\n' % n for n in range(3000)]
    lines[100], lines[200] = b'{"n": \n', b'"caf\xe9"\n'
    Path("in.jsonl").write_bytes(b"".join(lines))
    good = [n for n in range(3000) if n not in (7, 100, 200, 1007, 2007)]
    expected = [(k, 2 * sum(n % 5 == k for n in good)) for k in range(5)]
    records = plimsoll.read_jsonl("in.jsonl")
    totals = {
        "sum_by": records.flat_map(halves).sum_by(0, 1),
        "reduce_by": records.flat_map(halves).reduce_by(0, operator.add, 1),
        "batches": records.map_batches(lambda rs: [p for r in rs for p in halves(r)], 64).sum_by(
            0, 1
        ),
    }[finish]
    before = plimsoll.counter("good").value
    with plimsoll.session(max_bad_records=5, quiet=True) as session:
        assert totals.collect() == expected
    assert [bad.line for bad in session.bad_records] == [8, 101, 201, 1008, 2008]
    assert session.bad_records[0].record == '{"n": 7}'
    assert session.bad_records[0].cause.startswith("ZeroDivisionError")
    assert plimsoll.counter("good").value - before == len(good)
    with (
        plimsoll.session(max_bad_records=4, quiet=True),
        pytest.raises(JobError, match="more records"),
    ):
        totals.collect()


def test_wrong_settings_are_refused_at_once():
    with pytest.raises(ValueError, match="memory"):
        plimsoll.session(memory="lots")
    with pytest.raises(ValueError, match="how must be"):
        from_items([]).join(from_items([]), 0, how="outer")
    with pytest.raises(ValueError, match="at most 1000 calls"):
        dataset = from_items([])
        while True:
            dataset = dataset.map(str)
