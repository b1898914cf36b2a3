"""The functions that both versions of each call use on a table of orders."""

from collections.abc import Iterable, Iterator
from itertools import product
from string import ascii_lowercase
from typing import Any

COUNTRIES = [(a + b, f"{a}{b}-land") for a, b in product(ascii_lowercase, repeat=2)]


def customer(line: str) -> str:
    return line.split("\t")[1]


def country(line: str) -> str:
    return line.split("\t")[2]


def item(line: str) -> str:
    return line.split("\t")[3]


def price(line: str) -> float:
    return float(line.split("\t")[4])


def amount(line: str) -> int:
    return int(line.split("\t")[5])


def is_large(line: str) -> bool:
    return amount(line) > 20


def shout(lines: list[str]) -> list[str]:
    return [line.upper() for line in lines]


def last_order(_: str, lines: Iterable[str]) -> Iterator[str]:
    yield max(lines)


def with_name(pair: tuple[str, tuple[str, str]]) -> str:
    return f"{pair[0]}\t{pair[1][1]}"


def third_value(row: dict[str, Any]) -> str:
    return str(list(row.values())[2])
