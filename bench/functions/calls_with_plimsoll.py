import sys
from collections.abc import Callable
from typing import Any

import plimsoll
from bench.functions import orders

call, source, output = sys.argv[1:]
lines = plimsoll.read_lines(source)
CALLS: dict[str, Callable[[], plimsoll.Dataset[Any]]] = {
    "map": lambda: lines.map(orders.customer),
    "filter": lambda: lines.filter(orders.is_large),
    "map_batches": lambda: lines.map_batches(orders.shout, 256),
    "count_by": lambda: lines.count_by(orders.customer),
    "sum_by": lambda: lines.sum_by(orders.item, orders.amount),
    "reduce_by": lambda: lines.reduce_by(orders.item, max, orders.amount),
    "group_by": lambda: lines.group_by(orders.customer, orders.last_order),
    "distinct": lambda: lines.distinct(orders.customer),
    "sort": lambda: lines.sort(orders.price),
    "shuffle": lambda: lines.shuffle(1),
    "join": lambda: lines.join(plimsoll.from_items(orders.COUNTRIES), orders.country, 0).map(
        orders.with_name
    ),
    "read_csv": lambda: plimsoll.read_csv(source).count_by(orders.third_value),
    "read_jsonl": lambda: plimsoll.read_jsonl(source).sum_by("item", "amount"),
}
CALLS[call]().write_lines(output)
