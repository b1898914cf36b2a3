"""The classes of a script, which travel apart from the functions that use them.

A worker has one object for each class, so that records and functions agree on it. It is therefore
copied when a job starts, and a function holds only its number.
"""

import itertools
import pickle
import sys
import weakref
from collections.abc import Iterable
from typing import NamedTuple

numbers: weakref.WeakKeyDictionary[type, int] = weakref.WeakKeyDictionary()
unused_numbers = itertools.count()
# In a worker: each class by its number, with the identity that it had when it was copied.
loaded: dict[int, tuple[type, int]] = {}


class PackedClass(NamedTuple):
    number: int
    identity: int
    reached: list[int]
    """The classes that it uses, itself among them. Loading it renews them all."""
    is_in_main: bool
    pickled: bytes


def number_of(cls: type) -> int:
    return numbers.setdefault(cls, next(unused_numbers))


def pack(cls: type) -> PackedClass:
    from plimsoll import _cloud
    from plimsoll._identity import Walk

    walk = Walk()
    identity = walk.identity(cls)
    is_in_main = cls.__module__ == "__main__" and cls.__qualname__ == cls.__name__
    reached = list(map(number_of, walk.classes))
    return PackedClass(number_of(cls), identity, reached, is_in_main, _cloud.dumps(cls))


def load(classes: Iterable[PackedClass]) -> bool:
    """Returns whether that has renewed a class that the worker had before."""
    known, has_renewed = set(loaded), False
    for packed in classes:
        if packed.number not in loaded or loaded[packed.number][1] != packed.identity:
            loaded[packed.number] = pickle.loads(packed.pickled), packed.identity
            has_renewed |= not known.isdisjoint(packed.reached)
        # Records name their classes, and these are looked for in `__main__`.
        if packed.is_in_main:
            cls = find(packed.number)
            setattr(sys.modules["__main__"], cls.__name__, cls)
    return has_renewed


def find(number: int) -> type:
    return loaded[number][0]
