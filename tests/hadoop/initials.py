"""Two steps with a combiner: count the words, then find the most frequent one of each initial."""

from collections.abc import Iterator

from mrjob.job import MRJob
from mrjob.step import MRStep


class Initials(MRJob):
    def steps(self) -> list[MRStep]:
        return [
            MRStep(mapper=self.words, combiner=self.total, reducer=self.by_initial),
            MRStep(reducer=self.most_frequent),
        ]

    def words(self, _: None, line: str) -> Iterator[tuple[str, int]]:
        for word in line.split():
            yield word, 1

    def total(self, word: str, counts: Iterator[int]) -> Iterator[tuple[str, int]]:
        yield word, sum(counts)

    def by_initial(self, word: str, counts: Iterator[int]) -> Iterator[tuple[str, tuple[int, str]]]:
        self.increment_counter("Words", "distinct")
        yield word[0], (sum(counts), word)

    def most_frequent(
        self, initial: str, words: Iterator[tuple[int, str]]
    ) -> Iterator[tuple[str, tuple[int, str]]]:
        yield initial, max(words)


if __name__ == "__main__":
    Initials.run()
