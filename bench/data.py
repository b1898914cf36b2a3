"""Seeded inputs, made once and kept in the cache.

A batch of lines is a matrix of bytes, one line a row, whose zeros are padding.
"""

import gzip
import os
import shutil
import string
import subprocess
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from bench.peers import GCIDE, quoted

KB, MB, GB = 10**3, 10**6, 10**9
BATCH_ROWS = 100_000
LETTERS = string.ascii_lowercase.encode()
SYMBOLS = (string.ascii_letters + string.digits).encode()

Matrix = NDArray[np.uint8]
# Makes the batch that starts at the given row.
Shape = Callable[[np.random.Generator, int], Matrix]


def letters(
    rng: np.random.Generator, width: int, alphabet: bytes, rows: int = BATCH_ROWS
) -> Matrix:
    choices = rng.integers(0, len(alphabet), (rows, width), dtype=np.uint8)
    return np.frombuffer(alphabet, np.uint8)[choices]


def texts(values: NDArray[np.generic]) -> Matrix:
    return values.astype(np.bytes_).view(np.uint8).reshape(len(values), -1)


def one_of(rng: np.random.Generator, choices: list[bytes]) -> Matrix:
    return texts(np.array(choices))[rng.integers(0, len(choices), BATCH_ROWS)]


def digits(numbers: NDArray[np.int64], width: int) -> Matrix:
    powers = 10 ** np.arange(width - 1, -1, -1)
    return (numbers[:, None] // powers % 10 + ord("0")).astype(np.uint8)


def row(*columns: Matrix | bytes) -> Matrix:
    def matrix(column: Matrix | bytes) -> Matrix:
        if isinstance(column, bytes):
            return np.broadcast_to(np.frombuffer(column, np.uint8), (BATCH_ROWS, len(column)))
        return column

    return np.hstack([matrix(column) for column in columns])


def urls(rng: np.random.Generator, _: int) -> Matrix:
    hosts = [b"https://www.example.%s/" % domain for domain in (b"com", b"org", b"net")]
    sections = [b"catalog/products/", b"catalog/reviews/", b"articles/archive/", b"users/profiles/"]
    topics = [b"category-%d/item-" % number for number in range(200)]
    item, number = (texts(rng.integers(0, limit, BATCH_ROWS)) for limit in (10**7, 10**6))
    prefix = (one_of(rng, choices) for choices in (hosts, sections, topics))
    return row(*prefix, item, b"\t", number, b"\n")


@cache
def vocabulary() -> tuple[Matrix, NDArray[np.float64]]:
    """A million distinct words of 3 to 13 letters, and their cumulative Zipf weights."""
    rng, size = np.random.default_rng(1), 1_000_000
    words = letters(rng, 13, LETTERS, rows=2 * size)
    words[np.arange(13) >= rng.integers(3, 14, (2 * size, 1))] = 0
    _, firsts = np.unique(words.view("S13"), return_index=True)
    weights = np.cumsum(1 / np.arange(1, size + 1))
    return words[np.sort(firsts)[:size]], weights / weights[-1]


def words(rng: np.random.Generator, _: int) -> Matrix:
    known, weights = vocabulary()
    ranks = np.searchsorted(weights, rng.random(BATCH_ROWS))
    return row(known[ranks], one_of(rng, [b" "] * 9 + [b"\n"]))


def in_order(step: int) -> Shape:
    def shape(rng: np.random.Generator, start: int) -> Matrix:
        numbers = 5 * 10**11 + step * np.arange(start, start + BATCH_ROWS, dtype=np.int64)
        return row(digits(numbers, 12), letters(rng, 87, SYMBOLS), b"\n")

    return shape


def long_lines(rng: np.random.Generator, _: int) -> Matrix:
    lines = letters(rng, 100_000, SYMBOLS, rows=100)
    lines[:, -1] = ord("\n")
    return lines


def non_ascii(rng: np.random.Generator, _: int) -> Matrix:
    characters = [character.encode() for character in "äéñßабвгдежз日本語文字列🙂"]
    return row(*(one_of(rng, characters) for _ in range(30)), b"\n")


def hot_key(rng: np.random.Generator, _: int) -> Matrix:
    keys = letters(rng, 10, SYMBOLS)
    keys[rng.random(BATCH_ROWS) < 0.9] = ord("h")
    return row(keys, b"\t", letters(rng, 88, SYMBOLS), b"\n")


def distinct(_: np.random.Generator, start: int) -> Matrix:
    # The factor shares no divisor with the modulus, so no key repeats.
    numbers = np.arange(start, start + BATCH_ROWS, dtype=np.int64) * 2_654_435_761 % 10**11
    return row(digits(numbers, 11), b"\n")


def integers(rng: np.random.Generator, _: int) -> Matrix:
    return row(digits(rng.integers(10**11, 10**12, BATCH_ROWS), 12), b"\n")


def floats(rng: np.random.Generator, _: int) -> Matrix:
    """Such as `-1.234567e+02`."""
    return row(texts(np.char.mod("%e", rng.normal(0, 1000, BATCH_ROWS))), b"\n")


def orders(template: bytes) -> Shape:
    """Each `%` of `template` stands for a time, customer, country, item, price or amount."""

    def shape(rng: np.random.Generator, _: int) -> Matrix:
        def number(low: int, high: int) -> Matrix:
            return texts(rng.integers(low, high, BATCH_ROWS))

        seconds = rng.integers(1_760_000_000, 1_790_000_000, BATCH_ROWS)
        user = rng.integers(0, 2_000_000, BATCH_ROWS)
        names = texts(np.array([b"a.", b"info", b"sales.team", b"office_manager."]))[user % 4]
        fields = [
            texts(seconds.astype("datetime64[s]")),
            row(names, texts(user), b"@example.org"),
            letters(rng, 2, LETTERS),
            row(b"SKU-", texts(rng.zipf(1.2, BATCH_ROWS) % 500_000)),
            row(number(0, 2000), b".", digits(rng.integers(0, 100, BATCH_ROWS), 2)),
            number(1, 30),
        ]
        first, *between = template.split(b"%")
        return row(first, *(row(field, text) for field, text in zip(fields, between, strict=True)))

    return shape


SHAPES: dict[str, Shape] = {
    "orders": orders(b"%\t%\t%\t%\t%\t%\n"),
    "orders-csv": orders(b'%,"%",%,%,%,%\n'),
    "orders-jsonl": orders(
        b'{"time": "%", "customer": "%", "country": "%", "item": "%", "price": %, "amount": %}\n'
    ),
    "integers": integers,
    "floats": floats,
    "random": lambda rng, _: row(letters(rng, 99, SYMBOLS), b"\n"),
    "urls": urls,
    "words": words,
    "sorted": in_order(1),
    "reversed": in_order(-1),
    "equal": lambda _, __: row(b"the same line " * 7 + b".\n"),
    "short": lambda rng, _: row(letters(rng, 3, SYMBOLS), b"\n"),
    "long": long_lines,
    "non-ascii": non_ascii,
    "hot-key": hot_key,
    "distinct": distinct,
    "delimited": lambda rng, _: row(letters(rng, 96, SYMBOLS), b"<|>\n"),
    "marked": lambda rng, _: row(b"<r>", letters(rng, 92, SYMBOLS), b"</r>\n"),
    "fastq": lambda rng, _: row(
        b"@",
        letters(rng, 14, SYMBOLS),
        b"\n",
        letters(rng, 90, b"ACGT"),
        b"\n+\n",
        letters(rng, 90, LETTERS),
        b"\n",
    ),
    "csv": lambda rng, _: row(
        letters(rng, 20, SYMBOLS), b',"Doe, ""J""",', letters(rng, 64, SYMBOLS), b"\n"
    ),
}


def generate(shape: str, size: int) -> Iterator[bytes]:
    """Whole rows, up to the first that reaches `size` bytes."""
    rng, start = np.random.default_rng(0), 0
    while size > 0:
        matrix = SHAPES[shape](rng, start)
        batch = matrix[matrix != 0].tobytes()
        if len(batch) >= size:
            ends = np.cumsum(np.count_nonzero(matrix, axis=1))
            batch = batch[: ends[np.searchsorted(ends, size)] - 1] + b"\n"
        yield batch
        size -= len(batch)
        start += len(matrix)


class Data:
    def __init__(self, folder: Path, scale: float) -> None:
        self.folder = folder
        self.scale = scale

    def made(self, name: str, make: Callable[[Path], object]) -> Path:
        path = self.folder / name
        if not path.exists():
            self.folder.mkdir(parents=True, exist_ok=True)
            partial = self.folder / f"partial-{os.getpid()}"
            make(partial)
            partial.rename(path)
        return path

    def lines(self, shape: str, size: int) -> Path:
        size = max(min(size, KB), round(size * self.scale))

        def make(path: Path) -> None:
            with path.open("wb") as file:
                file.writelines(generate(shape, size))

        return self.made(f"{shape}-{size}.txt", make)

    def small_files(self, source: Path, count: int) -> Path:
        """The lines of `source`, cut into files in 100 folders."""
        count = max(1, round(count * self.scale))

        def make(folder: Path) -> None:
            lines = source.read_bytes().splitlines(keepends=True)
            for index in range(count):
                path = folder / f"{index * 100 // count:02}" / f"{index:06}.txt"
                path.parent.mkdir(parents=True, exist_ok=True)
                start, end = (len(lines) * edge // count for edge in (index, index + 1))
                path.write_bytes(b"".join(lines[start:end]))

        return self.made(f"{source.stem}-in-{count}", make)

    def filtered(self, source: Path, suffix: str, command: str) -> Path:
        """What a shell command makes of `source`."""

        def make(path: Path) -> None:
            subprocess.run(f"{command} <{quoted(source)} >{quoted(path)}", shell=True, check=True)

        return self.made(source.name + suffix, make)

    def dictionary(self) -> Path:
        """The Collaborative International Dictionary of English, in UTF-8 as some peers need."""

        def make(path: Path) -> None:
            with (
                gzip.open(GCIDE, "rt", encoding="latin-1") as text,
                path.open("w", -1, "utf-8") as out,
            ):
                shutil.copyfileobj(text, out)

        return self.made("gcide.txt", make)
