"""The plain functions that every tool is given."""

from collections.abc import Iterable, Iterator
from typing import Any

# So many seconds of silence end a session.
PAUSE = 100_000

Visit = tuple[str, int, int]


def user_of(event: dict[str, Any]) -> str:
    user: str = event["user"]
    return user


def cents_of(event: dict[str, Any]) -> int:
    cents: int = event["cents"]
    return cents


def parse_visit(line: str) -> Visit:
    user, time, _, fee = line.split("\t")
    return user, int(time), int(fee)


def sessions(user: str, visits: Iterable[Visit]) -> Iterator[tuple[str, int, int]]:
    """The number of a user's sessions and the sum of the fees. The visits come in order of time."""
    count, fees, last = 0, 0, -PAUSE
    for _, time, fee in visits:
        count += time - last > PAUSE
        fees += fee
        last = time
    yield user, count, fees


def as_line(row: tuple[object, ...]) -> str:
    return "\t".join(map(str, row))
