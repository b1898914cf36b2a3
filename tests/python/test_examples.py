"""The jobs in examples/python."""

import json
import sys
from pathlib import Path

import numpy
import pytest
from conftest import joined, run

EXAMPLES = Path(__file__).parents[2] / "examples/python"


def run_example(name, *inputs, output=("out",)):
    return run([sys.executable, EXAMPLES / name, *(EXAMPLES / each for each in inputs), *output])


def test_sessions():
    run_example("sessions.py", "../sessions/access.log")
    assert [tuple(json.loads(line).values()) for line in joined("out").splitlines()] == [
        ("192.0.2.7", 555, 3),
        ("192.0.2.7", 72, 2),
        ("198.51.100.23", 148, 2),
        ("203.0.113.9", 0, 1),
    ]


def test_pagerank_agrees_with_the_eigenvector():
    links = [line.split() for line in (EXAMPLES / "links.tsv").read_text().splitlines()]
    pages = sorted({page for link in links for page in link})
    matrix = numpy.array(
        [[[source, target] in links for source in pages] for target in pages], float
    )
    matrix[:, matrix.sum(axis=0) == 0] = 1
    matrix = 0.85 * matrix / matrix.sum(axis=0) + 0.15 / len(pages)
    expected = dict(zip(pages, numpy.linalg.matrix_power(matrix, 500)[:, 0], strict=True))
    printed = run_example("pagerank.py", "links.tsv", output=()).stdout
    ranks = {page: float(rank) for page, rank in map(str.split, printed.splitlines())}
    assert ranks == pytest.approx(expected, abs=1e-3)
    assert list(ranks.values()) == sorted(ranks.values(), reverse=True)


def test_near_duplicates():
    run_example("near_duplicates.py", "notices.jsonl")
    notices = (EXAMPLES / "notices.jsonl").read_text().splitlines()
    assert joined("out").splitlines() == [notices[0], notices[1], notices[3]]


def test_inference():
    run_example("inference.py", "topics.json", "notices.jsonl")
    rows = ["id,topic", "1,navigation", "2,charges", "3,navigation", "4,weather", "5,charges"]
    assert joined("out").splitlines() == rows


def test_the_rust_page_shows_the_example():
    program = (EXAMPLES / "../rust/word_count.rs").read_text()
    assert program in (EXAMPLES / "../../docs/rust.md").read_text()
