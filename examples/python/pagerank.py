"""PageRank as a loop of jobs: python pagerank.py links.tsv

Each line of the input is a page, a tab, and a page that it links to.
"""

import sys
from collections.abc import Iterator

import plimsoll

DAMPING = 0.85
ROUNDS = 20

Links = tuple[str, list[str]]
Rank = tuple[str, float]


def both_ends(line: str) -> list[tuple[str, str | None]]:
    """A page that is only linked to needs a record too."""
    source, target = line.split("\t")
    return [(source, target), (target, None)]


def gather(page: str, edges: Iterator[tuple[str, str | None]]) -> Iterator[Links]:
    yield page, [target for _, target in edges if target is not None]


def shares(pair: tuple[Links, Rank]) -> Iterator[Rank]:
    (page, targets), (_, rank) = pair
    yield page, 0.0
    for target in targets:
        yield target, DAMPING * rank / len(targets)


def next_ranks(ranks: plimsoll.Dataset[Rank]) -> plimsoll.Dataset[Rank]:
    received = links.join(ranks, 0).flat_map(shares).sum_by(0, 1).persist()
    # What no link has passed on is shared by all pages alike.
    [(_, passed_on)] = received.sum_by(lambda _: None, 1).collect()
    rest = (1 - passed_on) / pages
    return received.map(lambda pair: (pair[0], pair[1] + rest))


# Without persist, each round would read and group the input again.
links = plimsoll.read_lines(sys.argv[1]).flat_map(both_ends).group_by(0, gather).persist()
pages = links.count()
ranks = links.map(lambda entry: (entry[0], 1 / pages))
for _ in range(ROUNDS):
    ranks = next_ranks(ranks)
for page, rank in ranks.sort(1, reverse=True).take(10):
    print(f"{page}\t{rank:.4f}")
