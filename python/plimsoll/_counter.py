"""Numbers that functions add to, in whichever process they run."""

from plimsoll import _native


class Counter:
    """A named number. Each record adds to it once, however often its task is tried."""

    def __init__(self, name: str) -> None:
        self.name = name

    def add(self, n: int = 1) -> None:
        """Adds `n`."""
        _native.add_to_counter(self.name, n)

    @property
    def value(self) -> int:
        """The total over the jobs that this program has finished."""
        return _native.counter_value(self.name)

    def __repr__(self) -> str:
        return f"counter({self.name!r})"


def counter(name: str) -> Counter:
    """The counter of this name. The summary of a job that writes a folder lists it too.

    >>> def is_even(n):
    ...     counter("numbers seen").add(1)
    ...     return n % 2 == 0
    >>> from_items(range(5)).filter(is_even).count()
    3
    >>> counter("numbers seen").value
    5
    """
    return Counter(name)
