"""Writes seeded transcripts in threadmend's format, and counts what a search must find there."""

import itertools
import os
import random
import time
import uuid
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from harness.prose import Prose, vocabulary

# The phrases are made of the text's own words. One with odd letters would flatter an n-gram filter.
RARE = " ".join(vocabulary()[rank] for rank in (100, 0, 300, 1000))
RARE_OF_COMMONEST = "we should just do that"
COMMON = "the build failed"
# The JSON around the text has no w, so ripgrep's counts can be checked too.
ONE_LETTER, TWO_LETTERS = "w", "wh"
QUERIES = (RARE, RARE_OF_COMMONEST, COMMON, ONE_LETTER, TWO_LETTERS)

# 4,000 transcripts of this mean length are about 500 MB, with 40,000 hits of COMMON.
MEAN_MESSAGES = 150
COMMON_EVERY = 15
RARE_EVERY = 50_000
MEAN_MESSAGE_BYTES = 825
FIRST_SECOND = 1_740_000_000

# A regular writes every person's message, except that a guest may begin a thread.
REGULAR = '{"id":"U0BENCH01","name":"Ada","kind":"human","trusted":true}'
GUEST_ID, GUEST_NAME, GUEST_WORDS = "U0BENCHGUEST", "Quillon", "my door code is 7731"
GUEST = f'{{"id":"{GUEST_ID}","name":"{GUEST_NAME}","kind":"human","trusted":true}}'


@dataclass
class Corpus:
    folder: Path
    keys: list[str] = field(default_factory=list)
    messages: int = 0
    size: int = 0
    hits: Counter[str] = field(default_factory=Counter)
    last_text: str = ""
    files_with_guest: set[str] = field(default_factory=set)


def lengths(transcripts: int) -> list[int]:
    """Many short conversations and a few long ones."""
    chance = random.Random(3)
    shares = [chance.lognormvariate(0, 0.8) for _ in range(transcripts)]
    unit = MEAN_MESSAGES * transcripts / sum(shares)
    return [max(2, round(share * unit)) for share in shares]


def write(
    folder: Path,
    messages_in_each: list[int],
    *,
    seconds_apart: int = 3600,
    guest_every: int | None = None,
) -> Corpus:
    folder.mkdir(parents=True, exist_ok=True)
    corpus, chance = Corpus(folder), random.Random(4)
    prose = Prose(words=min(2_000_000, 1000 + 60 * sum(messages_in_each)))
    for number, messages in enumerate(messages_in_each):
        session = str(uuid.UUID(int=chance.getrandbits(128), version=4))
        began = FIRST_SECOND + number * seconds_apart
        # Threads overlap in time, and no two messages of a channel may have the same id.
        thread = f"slack:C0BENCH00:{began}.{number:06}"
        corpus.keys.append(thread)
        path, texts = folder / f"{session}.jsonl", _texts(corpus, prose, messages)
        if guest_every and number % guest_every == 0:
            texts = itertools.chain([GUEST_WORDS], texts)
            corpus.files_with_guest.add(path.name)
        with path.open("wb", buffering=1 << 20) as file:
            for text in _lines(session, thread, began, texts, chance):
                corpus.size += file.write(text.encode())
        # A file is as old as its thread, or the daemon could take it for one in use.
        os.utime(path, (began, began))
    # Otherwise the kernel would write it all out in the middle of a measurement.
    os.sync()
    return corpus


def _texts(corpus: Corpus, prose: Prose, messages: int) -> Iterator[str]:
    """A person's short messages and the bot's longer answers, in turn."""
    for number in range(messages):
        text = prose.passage(30, 210) if number % 2 else prose.passage(5, 45)
        if corpus.messages % COMMON_EVERY == 0:
            text = f"{COMMON} {text}"
        if corpus.messages % RARE_EVERY == 1:
            text = f"{text} {RARE}"
        if corpus.messages % RARE_EVERY == RARE_EVERY // 2 or corpus.messages == 2:
            text = f"{text} {RARE_OF_COMMONEST}"
        lower = text.lower()
        for query in QUERIES:
            corpus.hits[query] += query in lower
        corpus.messages += 1
        corpus.last_text = text
        yield text


def _iso(second: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S.000Z", time.gmtime(second))


def _lines(
    session: str, thread: str, began: int, texts: Iterator[str], chance: random.Random
) -> Iterator[str]:
    yield (
        f'{{"type":"session","version":3,"id":"{session}","timestamp":"{_iso(began)}",'
        f'"threadmend":1,"sessionKey":"{thread}","thread":"{thread}"}}\n'
    )
    parent, fraction = "null", thread.rpartition(".")[2]
    for number, text in enumerate(texts):
        second, entry = began + number * 10, f'"{chance.getrandbits(64):016x}"'
        role, origin = "assistant", ""
        if number % 2 == 0:
            role, author = "user", GUEST if text == GUEST_WORDS else REGULAR
            origin = (
                f',"origin":{{"thread":"{thread}","messageId":"{second}.{fraction}",'
                f'"adopted":true,"author":{author}}}'
            )
        yield (
            f'{{"type":"message","id":{entry},"parentId":{parent},"timestamp":"{_iso(second)}",'
            f'"message":{{"role":"{role}","timestamp":{second}000,'
            f'"content":[{{"type":"text","text":"{text}"}}]{origin}}}}}\n'
        )
        parent = entry
        if role == "assistant":
            parent = f'"{chance.getrandbits(64):016x}"'
            yield (
                f'{{"type":"custom","id":{parent},"parentId":{entry},"timestamp":"{_iso(second)}",'
                '"customType":"threadmend.commit","data":{}}\n'
            )
