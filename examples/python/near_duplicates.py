"""Drops documents that are nearly the same as another, by MinHash:

    python near_duplicates.py notices.jsonl OUTPUT_FOLDER

Each document has an `id` and a `text`. Its signature is the least hash of its three-word phrases,
under each of many hash functions. Two documents agree in a place of their signatures about as often
as they share phrases. Those that agree in a whole band of places count as the same, and the one
with the lowest id stays.
"""

import hashlib
import re
import sys
from collections.abc import Iterator
from typing import Any

import plimsoll

# With these, texts that share 80% of their phrases are all but sure to meet, and at 30% one pair in
# 26 does.
BANDS, BAND_SIZE = 16, 5
HASH_BYTES = 4

Document = dict[str, Any]
Band = tuple[int, bytes]


def signature(text: str) -> list[bytes]:
    words = re.findall(r"\w+", text.lower())
    phrases = {" ".join(words[start : start + 3]) for start in range(max(1, len(words) - 2))}
    # One long digest stands for many hash functions.
    length = BANDS * BAND_SIZE * HASH_BYTES
    digests = [hashlib.shake_128(phrase.encode()).digest(length) for phrase in phrases]
    starts = range(0, length, HASH_BYTES)
    return [min(digest[start : start + HASH_BYTES] for digest in digests) for start in starts]


def bands(document: Document) -> Iterator[tuple[Band, int]]:
    hashes = signature(document["text"])
    for number in range(BANDS):
        band = b"".join(hashes[number * BAND_SIZE : (number + 1) * BAND_SIZE])
        yield (number, band), document["id"]


def all_but_the_first(band: Band, members: Iterator[tuple[Band, int]]) -> Iterator[int]:
    next(members)
    return (id for _, id in members)


source, output = sys.argv[1:]
documents = plimsoll.read_jsonl(source)
# Only ids and bands are sorted here, and not the texts.
repeats = documents.flat_map(bands).group_by(0, all_but_the_first, order_by=1)
documents.join(repeats, "id", lambda id: id, how="anti").write_jsonl(output)
