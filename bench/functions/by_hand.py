"""Everything in dicts: in one process, or in a `multiprocessing.Pool` over byte ranges."""

import json
import multiprocessing
import os
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain
from operator import itemgetter
from typing import Any

from bench.functions.shared import as_line, cents_of, parse_visit, sessions, user_of

processes, job, source, output = int(sys.argv[1]), *sys.argv[2:]


def blocks(number: int) -> Iterator[list[str]]:
    """The lines that start in one share of the file, some at a time."""
    size = os.path.getsize(source)
    start, end = size * number // processes, size * (number + 1) // processes
    with open(source, "rb") as file:
        if start > 0:
            file.seek(start - 1)
            file.readline()
        while file.tell() < end:
            block = file.read(min(1 << 20, end - file.tell()) - 1) + file.readline()
            yield block.decode().splitlines()


def map_share(number: int) -> dict[str, Any]:
    lines = chain.from_iterable(blocks(number))
    if job == "words":
        return Counter(chain.from_iterable(map(str.split, lines)))
    if job == "totals":
        totals: defaultdict[str, int] = defaultdict(int)
        for event in map(json.loads, lines):
            totals[user_of(event)] += cents_of(event)
        return totals
    groups = defaultdict(list)
    for visit in map(parse_visit, lines):
        groups[visit[0]].append(visit)
    return groups


if processes == 1:
    merged, *others = [map_share(0)]
else:
    with multiprocessing.get_context("fork").Pool(processes) as pool:
        merged, *others = pool.map(map_share, range(processes))
for other in others:
    for key, value in other.items():
        merged[key] += value
rows: Iterable[tuple[object, ...]] = merged.items()
if job == "sessions":
    by_time = itemgetter(1)
    rows = (row for user, own in merged.items() for row in sessions(user, sorted(own, key=by_time)))
os.mkdir(output)
with open(f"{output}/part-0", "w") as part:
    part.writelines(as_line(row) + "\n" for row in rows)
