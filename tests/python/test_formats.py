"""Sources and sinks, beside the standard library and pyarrow."""

import collections
import contextlib
import csv
import dataclasses
import datetime
import decimal
import gzip
import json
import random
from pathlib import Path

import numpy
import pyarrow
import pyarrow.parquet
import pytest
from conftest import joined

import plimsoll
from plimsoll import JobError, from_items

JSON_LINES = [
    '{"a": 1, "a": 2, "b": {"c": [null, true, -0.0, -0, 1E2, 1e400, 0.1]}}',
    '[123456789012345678901234567890, "\\u00e9\\ud83d\\udea2\\n\\/", "é"]',
    '"half a pair: \\ud83d"',
    "[NaN, -Infinity]",
    "[" * 190 + "]" * 190,
    ' \t"padded" ',
]


def test_read_jsonl_equals_json_loads():
    text = "\ufeff" + "\r\n\r\n".join(JSON_LINES)
    Path("in.jsonl.gz").write_bytes(gzip.compress(text.encode()))
    expected = [repr(json.loads(line)) for line in JSON_LINES]
    assert plimsoll.read_jsonl("in.jsonl.gz").map(repr).collect() == expected
    assert list(map(repr, plimsoll.read_jsonl("in.jsonl.gz"))) == expected


def test_a_line_is_accepted_exactly_when_json_loads_accepts_it():
    rng, lines, expected = random.Random(1), [], []
    for _ in range(20_000):
        line = rng.choice(JSON_LINES[:4])
        for _ in range(rng.randrange(3)):
            at = rng.randrange(len(line))
            line = (
                line[:at]
                + rng.choice(["", *'"\\,:[]{}-+.eEu0d \t\f'])
                + line[at + rng.randrange(2) :]
            )
        # With NaN in it, no line is of the kind that the command line's scanner takes.
        lines.append(f"[NaN, {line}]" if rng.random() < 0.5 else line)
        with contextlib.suppress(ValueError):
            expected.append(repr(json.loads(lines[-1])))
    Path("in.jsonl").write_text("\n".join(lines))
    with plimsoll.session(max_bad_records=len(lines), quiet=True):
        assert list(map(repr, plimsoll.read_jsonl("in.jsonl"))) == expected
        assert plimsoll.read_jsonl("in.jsonl").map(repr).collect() == expected


@pytest.mark.parametrize("finish", ["count", "collect", "mapped"])
def test_a_line_that_is_not_json_is_named(finish):
    Path("in.jsonl").write_text('{"a": 1}\n\n{"a": 2,}\n')
    records = plimsoll.read_jsonl("in.jsonl")
    with pytest.raises(JobError, match=r"(?s)not valid JSON.*in.jsonl, line 3"):
        records.map(len).count() if finish == "mapped" else getattr(records, finish)()


def test_fields_need_no_python():
    Path("in.jsonl").write_text(
        '{"k": "a", "n": 1}\n{"k": "\\u0061", "n": 2.5}\n{"k": 7, "n": 1}\n'
    )
    Path("in.csv").write_text("k,city\na,Hull\n")
    with plimsoll.session(python="/no/such/python", quiet=True):
        records = plimsoll.read_jsonl("in.jsonl")
        assert records.sum_by("k", "n").collect() == [(7, 1), ("a", 3.5)]
        assert records.count_by("k").sort(1, reverse=True).take(1) == [("a", 2)]
        records.distinct("k").join(plimsoll.read_csv("in.csv"), "k").write_jsonl("out")
        with pytest.raises(JobError, match="none of these Pythons"):
            records.map(len).count()
    assert json.loads(joined("out")) == [{"k": "a", "n": 1}, {"k": "a", "city": "Hull"}]


def test_a_missing_field_is_an_error_that_lists_the_others():
    Path("in.jsonl").write_text('{"user": 1}\n{"usr": 2, "ts": 3}\n')
    with pytest.raises(JobError, match=r'(?s)no field "user", but has \["usr", "ts"\].*line 2'):
        plimsoll.read_jsonl("in.jsonl").count_by("user").collect()


def test_lines_as_people_save_them():
    Path("in").mkdir()
    Path("in/1.txt").write_bytes(b"\xef\xbb\xbfone\r\n\r\ntwo")
    Path("in/2.txt").write_bytes("é\n".encode())
    assert plimsoll.read_lines(Path("in")).collect() == ["one", "", "two", "é"]
    Path("in/2.txt").write_bytes(b"fine\ncaf\xe9\n")
    with pytest.raises(JobError, match=r"(?s)not UTF-8.*2.txt, line 2"):
        plimsoll.read_lines("in/*.txt").count()


@pytest.mark.parametrize("separator", ",;\t")
def test_csv_is_read_as_dictreader_reads_it(separator):
    rows = [["name", "note", "n"]]
    rows += [[f"ship {n}", 'a "b"\nc, d;' * (n % 3), str(n)] for n in range(5000)] + [["short"]]
    with open("in.csv", "w", newline="", encoding="utf-8-sig") as file:
        csv.writer(file, delimiter=separator).writerows(rows)
    with open("in.csv", newline="", encoding="utf-8-sig") as file:
        expected = list(csv.DictReader(file, delimiter=separator))
    assert plimsoll.read_csv("in.csv").map(dict).collect() == expected


@pytest.mark.parametrize(
    ("text", "cause"), [("a,b\n1,2,3\n", "line 2"), ("a,a\n1,2\n", 'two columns named "a"')]
)
def test_csv_that_would_lose_a_cell_is_refused(text, cause):
    Path("in.csv").write_text(text)
    with pytest.raises(JobError, match=cause):
        plimsoll.read_csv("in.csv").collect()


def test_files_come_whole():
    Path("in").mkdir()
    contents = {"in/a.gz": gzip.compress(b"a"), "in/b": b"", "in/c": bytes(range(256)) * 9000}
    for name, content in contents.items():
        Path(name).write_bytes(content)
    assert plimsoll.read_files("in").map(tuple).collect() == list(contents.items())


@dataclasses.dataclass
class Ship:
    name: str
    tons: float


def test_records_are_anything_that_pickles():
    loop = []
    loop.append(loop)
    records = [Ship("Ada", 1), {1, 2}, decimal.Decimal("1.10"), datetime.date(2027, 1, 2), "\ud800"]
    records += [collections.Counter("aa"), {(1, 2): [b"", -(2**80)]}, bytearray(b"x"), loop]
    result = from_items(enumerate(records)).map(tuple).sort(0).map(lambda pair: pair[1]).collect()
    assert list(map(repr, result)) == list(map(repr, records))
    ships = from_items([Ship("b", 2), Ship("a", 1), Ship("b", 0.5)])
    assert ships.sum_by("name", "tons").collect() == [("a", 1), ("b", 2.5)]


def test_jsonl_is_written_from_common_types():
    records = [
        {"a": (1, 2.5, None, True), 2: "é\n\ud800", None: 10**30},
        collections.Counter("aab"),
        Ship("Ada", numpy.float32(1.5)),
        numpy.arange(2),
    ]
    from_items(records).write_jsonl("out", compress="gzip")
    text = b"".join(
        map(gzip.decompress, map(Path.read_bytes, sorted(Path("out").glob("*.jsonl.gz"))))
    )
    assert list(map(json.loads, text.splitlines())) == [
        {"a": [1, 2.5, None, True], "2": "é\n\ud800", "null": 10**30},
        {"a": 2, "b": 1},
        {"name": "Ada", "tons": 1.5},
        [0, 1],
    ]


def test_lines_and_csv_are_read_back():
    from_items(["a", 1, ("b", 2.5, None, True)]).write_lines("lines")
    assert joined("lines") == "a\n1\nb\t2.5\t\tTrue\n"
    rows = [{"name": f'"{n}",\n', "n": str(n)} for n in range(3000)]
    from_items(rows).map(dict).write_csv("csv")
    assert plimsoll.read_csv("csv").collect() == rows
    from_items([(1, "x"), {"b": "y"}]).write_csv("csv", columns=["a", "b"], overwrite=True)
    assert joined("csv") == "a,b\n1,x\n,y\n"


@pytest.mark.parametrize(
    ("sink", "records", "cause"),
    [
        ("write_lines", ["a\nb"], "line break"),
        ("write_lines", ["a\r"], "line break"),
        ("write_lines", [("a\tb", 1)], "holds a tab"),
        ("write_lines", [{"a": 1}], "a dict has no form"),
        ("write_jsonl", [float("nan")], "no number NaN"),
        ("write_jsonl", [{1: "a", "1": "b"}], "two keys"),
        ("write_jsonl", [{1}], "type set"),
        ("write_csv", [{"a": 1}, {"a": 1, "b": 2}], '"b" is not among the columns'),
        ("write_parquet", [{"a": 1}, {"a": "b"}], "Arrow"),
    ],
)
def test_what_would_not_be_read_back_is_refused(sink, records, cause):
    with pytest.raises(JobError, match=cause):
        getattr(from_items(records), sink)("out")
    assert not Path("out").exists()


def test_an_output_is_not_replaced_unasked():
    from_items(["first"]).write_lines("out")
    with pytest.raises(JobError, match="exists"):
        from_items(["second"]).write_lines("out")
    assert joined("out") == "first\n"


def test_parquet_is_split_by_row_group_and_written_back():
    rows = [
        {"n": n, "tags": ["x"] * (n % 3), "day": datetime.date(2027, 1, 2)} for n in range(9000)
    ]
    Path("in/lang=en").mkdir(parents=True)
    table = pyarrow.Table.from_pylist(rows)
    pyarrow.parquet.write_table(table, "in/lang=en/a.parquet", row_group_size=1000)
    plimsoll.read_parquet("in").write_parquet("out")
    assert len(list(Path("out").glob("part-*.parquet"))) > 4
    assert pyarrow.parquet.read_table("out").to_pylist() == [{**row, "lang": "en"} for row in rows]
    assert plimsoll.read_parquet("out", columns=["n"]).take(2) == [{"n": 0}, {"n": 1}]


def test_a_parquet_schema_drops_nothing():
    schema = pyarrow.schema({"n": pyarrow.int32()})
    for row, cause in [({"n": 1, "m": 2}, "lacks the fields"), ({"n": 1.5}, "truncated")]:
        with pytest.raises(JobError, match=cause):
            from_items([row]).write_parquet("out", schema=schema)
    from_items([{"n": 1}, {}]).write_parquet("out", schema=schema)
    assert pyarrow.parquet.read_table("out") == pyarrow.table({"n": [1, None]}, schema)


def test_a_program_in_a_chain():
    words = from_items(range(20_000)).map(lambda n: f"w{n % 3}").pipe(["tr", "w", "W"])
    assert words.count_by().collect() == [("W0", 6667), ("W1", 6667), ("W2", 6666)]
    with pytest.raises(JobError, match="exit status 3"):
        from_items(["a"]).pipe("exit 3").collect()


def test_a_bad_row_of_parquet_takes_no_other_with_it():
    pyarrow.parquet.write_table(
        pyarrow.table({"n": range(3000)}), "in.parquet", row_group_size=2000
    )
    with plimsoll.session(max_bad_records=5, quiet=True) as session:
        assert plimsoll.read_parquet("in.parquet").map(lambda row: 1 / row["n"]).count() == 2999
    assert [bad.record for bad in session.bad_records] == ["{'n': 0}"]


def test_an_input_stays_the_one_that_was_named(monkeypatch):
    Path("other").mkdir()
    Path("in.csv").write_text("Harbour dues,,\nport,fee,\nHull,2,\n")
    Path("other/in.csv").write_text("Other dues\nport\nCork\n")
    ports = plimsoll.read_csv("in.csv", skip_lines=1).map(lambda row: row["port"])
    with pytest.raises(JobError, match="skip_lines"):
        plimsoll.read_csv("in.csv").count()
    monkeypatch.chdir("other")
    assert ports.collect() == ["Hull"]


def test_csv_keeps_the_names_of_tuples_and_odd_headers():
    from_items([collections.namedtuple("Row", "a b")("x", "y")]).write_csv("out")
    assert joined("out") == "a,b\nx,y\n"
    from_items([{"a;b": "1;2"}]).write_csv("out", overwrite=True)
    assert plimsoll.read_csv("out").collect() == [{"a;b": "1;2"}]
