"""Counts the lines of a bot's file."""

import re

from .bot import PLAIN

DOCSTRING = re.compile(r'""".*?"""', re.DOTALL)
COMMENT = ("#", "//", "/*", "*")
STAND_INS = ("@lru_cache", "def download", "def is_first_to_take", "def fetch_conversation")
USES_THREADMEND = re.compile(r"(?i:threadmend)|\btm\b|\bturn\b")


def code_lines(example):
    source = DOCSTRING.sub("", example.source)
    lines = [line for line in source.splitlines() if line.strip()]
    return [line for line in lines if not line.lstrip().startswith(COMMENT)]


def conversation_lines(example):
    """All that touches threadmend. In the plain bot, only the functions that stand in for it."""
    return fetching_lines() if example is PLAIN else threadmend_lines(example)


def threadmend_lines(example):
    return [line for line in code_lines(example) if USES_THREADMEND.search(line)]


def fetching_lines():
    counted, is_in_function = [], False
    for line in code_lines(PLAIN):
        if not line.startswith(" "):
            is_in_function = line.startswith(STAND_INS)
        if is_in_function:
            counted.append(line)
    return counted
