"""Seeded text with the word frequencies of a language: a few very common, and a long tail."""

import itertools
import random
from array import array
from functools import cache

COMMON = """
the to and a of i is it in that we for you on this with be can not have but so if are was at do
from will just what when should now there then they all out up one about after before again here
think need see know get make try run look work check new still only also some more why how which
build test deploy error log server change issue fix branch release config request user time data
failed merge review queue staging restart database cache token channel thread message today team
"""
LETTERS = "etaoinshrdlcumwfgypbvkjxqz"
# Per thousand letters of English.
LETTER_WEIGHTS = [127, 91, 82, 75, 70, 67, 63, 61, 60, 43, 40, 28, 28, 24, 24, 22, 20, 20, 19, 15]
LETTER_WEIGHTS += [10, 8, 2, 2, 1, 1]
VOCABULARY = 30_000


@cache
def vocabulary() -> list[str]:
    """The words, commonest first. Past the English ones they are made of English's letters."""
    chance = random.Random(1)
    words = dict.fromkeys(COMMON.split())
    while len(words) < VOCABULARY:
        words["".join(chance.choices(LETTERS, LETTER_WEIGHTS, k=chance.randint(4, 10)))] = None
    return list(words)


class Prose:
    """Passages cut from one long text, since drawing each word would take minutes.

    They are escaped for JSON already.
    """

    def __init__(self, words: int) -> None:
        self._chance = chance = random.Random(2)
        zipf = list(itertools.accumulate(1 / rank for rank in range(1, VOCABULARY + 1)))
        drawn = chance.choices(vocabulary(), cum_weights=zipf, k=words)
        at = 0
        while (at := at + chance.randint(5, 24)) < words - 1:
            drawn[at] += chance.choice([".", ".", ".", "?", ":", ".\\n", " —", ' \\"ok\\".'])
            drawn[at + 1] = drawn[at + 1].capitalize()
        self._text = " ".join(drawn)
        self._starts = array("L", itertools.accumulate((len(w) + 1 for w in drawn), initial=0))

    def passage(self, fewest_words: int, most_words: int) -> str:
        words = fewest_words + int(self._chance.random() * (most_words - fewest_words + 1))
        first = int(self._chance.random() * (len(self._starts) - words))
        return self._text[self._starts[first] : self._starts[first + words] - 1]
