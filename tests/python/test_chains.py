"""Random chains of calls, beside the same in plain Python."""

import collections
import fractions
import functools
import json
import math
import random
from pathlib import Path

import pytest

import plimsoll

Point = collections.namedtuple("Point", "x y")


def random_record(rng):
    """A dict whose fields have one kind each, so that Python can sort by any of them."""
    return {
        "word": rng.choice(
            ["", "a", "a\0", "b", "é", "\U0001f6a2", "long " * 40, str(rng.random())]
        ),
        "number": rng.choice([rng.randrange(-3, 4), rng.randrange(8) / 4, 2**70, -(2**64), 1e22]),
        "size": rng.randrange(1000),
        "extra": rng.choice([None, True, [1, {"a": []}], "x" * rng.randrange(600)]),
    }


KEYS = [
    ("word", lambda r: r["word"]),
    ("number", lambda r: r["number"]),
    (lambda r: r["size"] % 7,) * 2,
    (lambda r: (r["word"][:1], -r["number"], r["word"].encode()),) * 2,
    (lambda r: Point(r["size"] > 500, r["size"] % 3),) * 2,
]


def grouped(records, key):
    groups = {}
    for record in records:
        groups.setdefault(key(record), []).append(record)
    return sorted(groups.items(), key=lambda item: item[0])


def from_pair(pair):
    """A record again, after a call that gives pairs. Equal keys of two types give the same."""
    key, result = pair
    word = key if isinstance(key, str) else ""
    return {"word": word, "number": 0, "size": len(str(result)), "extra": result}


def summarise(key, records):
    sizes = [record["size"] for _, record in zip(range(5), records, strict=False)]
    for size in sizes[:2]:
        yield {"word": "group", "number": len(sizes), "size": size, "extra": sizes}


def exact_sum(numbers):
    if not any(isinstance(number, float) for number in numbers):
        return sum(numbers)
    return float(sum(map(fractions.Fraction, numbers)))


def joined(left, right, key, how):
    lefts, rights = dict(grouped(left, key)), dict(grouped(right, key))
    for each in sorted({*lefts, *rights}):
        own, others = lefts.get(each, []), rights.get(each, [])
        if how in ("semi", "anti"):
            yield from own if bool(others) == (how == "semi") else []
            continue
        own = own or [None] * (how in ("right", "full"))
        others = others or [None] * (how in ("left", "full"))
        yield from ((a, b) for a in own for b in others)


def merged(pair):
    left, right = pair
    return {**(left or right), "extra": [left and left["size"], right and right["size"]]}


def apply_random_call(rng, dataset, records):
    key, plain_key = rng.choice(KEYS)
    match rng.randrange(14):
        case 0:
            f = lambda r: {**r, "size": r["size"] * 7 % 1000, "extra": {Point(1, r["size"])}}  # noqa: E731
            return dataset.map(f), list(map(f, records))
        case 1:
            return dataset.filter(lambda r: r["size"] % 3), [r for r in records if r["size"] % 3]
        case 2:
            f = lambda r: (r for _ in range(r["size"] % 3))  # noqa: E731
            return dataset.flat_map(f), [each for r in records for each in f(r)]
        case 3:
            f = lambda batch: [r for r in batch if r["size"] > 100]  # noqa: E731
            return dataset.map_batches(f, rng.randrange(1, 50)), f(records)
        case 4:
            pairs = [(k, len(group)) for k, group in grouped(records, plain_key)]
            return dataset.count_by(key).map(from_pair), list(map(from_pair, pairs))
        case 5:
            groups = grouped(records, plain_key)
            pairs = [(k, exact_sum([r["number"] for r in group])) for k, group in groups]
            return dataset.sum_by(key, "number").map(from_pair), list(map(from_pair, pairs))
        case 6:
            # It is associative, but not commutative.
            f = lambda a, b: (a + b)[-9:]  # noqa: E731
            groups = grouped(records, plain_key)
            pairs = [(k, functools.reduce(f, [r["word"] for r in group])) for k, group in groups]
            return dataset.reduce_by(key, f, "word").map(from_pair), list(map(from_pair, pairs))
        case 7:
            order, plain_order = rng.choice([*KEYS, (None, lambda r: 0)])
            groups = grouped(sorted(records, key=plain_order), plain_key)
            expected = [r for k, group in groups for r in summarise(k, group)]
            return dataset.group_by(key, summarise, order_by=order), expected
        case 8:
            firsts = {}
            for record in records:
                firsts.setdefault(plain_key(record), record)
            return dataset.distinct(key), list(firsts.values())
        case 9 | 10:
            reverse = rng.random() < 0.5
            return dataset.sort(key, reverse), sorted(records, key=plain_key, reverse=reverse)
        case 11:
            how = rng.choice(["inner", "left", "right", "full", "semi", "anti"])
            others = [random_record(rng) for _ in range(rng.randrange(6))]
            result = dataset.join(plimsoll.from_items(others), key, how=how)
            expected = list(joined(records, others, plain_key, how))
            if how in ("semi", "anti"):
                return result, expected
            return result.map(merged), list(map(merged, expected))
        case 12:
            small = lambda r: r["size"] < 300  # noqa: E731
            return dataset.union(dataset.filter(small)), records + list(filter(small, records))
        case _:
            return dataset.persist(), records


def check_random_chain(seed, most_records):
    rng = random.Random(seed)
    records = [random_record(rng) for _ in range(rng.choice([0, 1, 30, most_records]))]
    if rng.random() < 0.5:
        dataset = plimsoll.from_items(records)
    else:
        Path(f"{seed}.jsonl").write_text("".join(json.dumps(r) + "\n" for r in records))
        dataset = plimsoll.read_jsonl(f"{seed}.jsonl")
    for _ in range(rng.randrange(1, 6)):
        dataset, records = apply_random_call(rng, dataset, records)
    match rng.randrange(6):
        case 0:
            assert dataset.count() == len(records), seed
        case 1:
            assert dataset.take(7) == records[:7], seed
        case _:
            assert dataset.collect() == records, seed


@pytest.mark.parametrize(("cores", "memory"), [(1, None), (2, None), (5, "200M")])
def test_random_chains_on_one_machine(cores, memory):
    with plimsoll.session(cores=cores, memory=memory, quiet=True):
        for seed in range(cores * 1000, cores * 1000 + 60):
            check_random_chain(seed, most_records=3000)


def test_random_chains_of_many_records_in_little_memory():
    with plimsoll.session(cores=2, memory="100M", quiet=True):
        for seed in range(12):
            check_random_chain(seed, most_records=40_000)


def test_random_chains_on_three_nodes(serve):
    with plimsoll.session(nodes=[serve("--cores=1") for _ in range(3)], quiet=True):
        for seed in range(100, 125):
            check_random_chain(seed, most_records=3000)


def test_a_seed_gives_one_order_on_any_cores():
    orders = []
    for cores in (1, 3):
        with plimsoll.session(cores=cores, quiet=True):
            numbers = plimsoll.from_items(range(30_000)).map(lambda n: n // 2)
            orders.append(numbers.shuffle(7).collect())
    assert orders[0] == orders[1] != numbers.shuffle(8).collect()
    assert sorted(orders[0]) == [n // 2 for n in range(30_000)]
    # Neighbours, which here are equal, are no nearer to each other than chance has them.
    assert sum(a == b for a, b in zip(orders[0], orders[0][1:], strict=False)) < 10


def test_floats_are_summed_exactly():
    rng = random.Random(1)
    numbers = [rng.uniform(-1, 1) * 10 ** rng.randrange(-20, 20) for _ in range(20_000)]
    sums = plimsoll.from_items(numbers).sum_by(lambda _: None, None)
    assert sums.collect() == [(None, math.fsum(numbers))]


def test_keys_of_different_kinds_have_an_order_and_equal_numbers_meet():
    keys = [(), b"a", "a", 1.5, 1, 1.0, True, None]
    counts = plimsoll.from_items(keys).count_by().collect()
    assert counts == [(None, 1), (1, 3), (1.5, 1), ("a", 1), (b"a", 1), ((), 1)]
