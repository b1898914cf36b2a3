"""Each call as one would write it in one process, with everything in memory."""

import csv
import json
import random
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any

from bench.functions import orders


def rows(totals: dict[Any, int]) -> Iterator[str]:
    return (f"{key}\t{total}" for key, total in sorted(totals.items()))


def add_up(pairs: Iterable[tuple[str, int]]) -> Iterator[str]:
    totals: dict[str, int] = defaultdict(int)
    for key, value in pairs:
        totals[key] += value
    return rows(totals)


def in_batches(lines: Iterator[str]) -> Iterator[str]:
    while batch := list(islice(lines, 256)):
        yield from orders.shout(batch)


def largest_amounts(lines: Iterator[str]) -> Iterator[str]:
    largest: dict[str, int] = defaultdict(int)
    for line in lines:
        key = orders.item(line)
        largest[key] = max(largest[key], orders.amount(line))
    return rows(largest)


def groups(lines: Iterator[str], key: Callable[[str], str]) -> list[tuple[str, list[str]]]:
    found = defaultdict(list)
    for line in lines:
        found[key(line)].append(line)
    return sorted(found.items())


def last_orders(lines: Iterator[str]) -> Iterator[str]:
    for key, group in groups(lines, orders.customer):
        yield from orders.last_order(key, group)


def distinct(lines: Iterator[str]) -> Iterable[str]:
    firsts: dict[str, str] = {}
    for line in lines:
        firsts.setdefault(orders.customer(line), line)
    return firsts.values()


def shuffled(lines: Iterator[str]) -> list[str]:
    held = list(lines)
    random.shuffle(held)
    return held


def joined(lines: Iterator[str]) -> Iterator[str]:
    countries = {country[0]: country for country in orders.COUNTRIES}
    for code, group in groups(lines, orders.country):
        for line in group:
            yield orders.with_name((line, countries[code]))


CALLS: dict[str, Callable[[Iterator[str]], Iterable[str]]] = {
    "map": lambda lines: map(orders.customer, lines),
    "filter": lambda lines: filter(orders.is_large, lines),
    "map_batches": in_batches,
    "count_by": lambda lines: rows(Counter(map(orders.customer, lines))),
    "sum_by": lambda lines: add_up((orders.item(line), orders.amount(line)) for line in lines),
    "reduce_by": largest_amounts,
    "group_by": last_orders,
    "distinct": distinct,
    "sort": lambda lines: sorted(lines, key=orders.price),
    "shuffle": shuffled,
    "join": joined,
    "read_csv": lambda lines: rows(Counter(map(orders.third_value, csv.DictReader(lines)))),
    "read_jsonl": lambda lines: add_up((it["item"], it["amount"]) for it in map(json.loads, lines)),
}

if __name__ == "__main__":
    call, source, output = sys.argv[1:]
    with open(source) as read, open(output, "w") as written:
        written.writelines(f"{line}\n" for line in CALLS[call](line[:-1] for line in read))
