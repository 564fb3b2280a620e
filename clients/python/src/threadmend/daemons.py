"""Which daemon gets the next call."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Protocol

DEFAULT_URL = "http://127.0.0.1:7411"


# Compared by identity: a daemon that was started again may have the old one's URL.
@dataclass(frozen=True, eq=False)
class Address:
    url: str
    token: str = field(repr=False)


class Setback(Enum):
    """Why a try at a call got no result."""

    REFUSED = auto()
    UNAUTHORIZED = auto()
    CUT = auto()
    LATE = auto()
    FAILED_INSIDE = auto()

    @property
    def may_have_run(self) -> bool:
        return self not in (Setback.REFUSED, Setback.UNAUTHORIZED)


class Daemons(Protocol):
    most_tries: int
    # What an error tells the user to do when no daemon answers.
    cure: str

    def known(self) -> Address | None:
        """The address to call, unless finding it would block."""

    def find(self) -> Address:
        """The address to call. It raises Unavailable if there is none."""

    def move_on(self, failed: Address, setback: Setback) -> bool:
        """Takes note of a failure, and says whether another try may do better. It never blocks."""


class ListedDaemons:
    """The daemons that the bot's settings name. Calls stay with one of them until it fails."""

    cure = "start `threadmend run`, or correct THREADMEND_URL"

    def __init__(self, urls: str | Sequence[str] | None, token: str | None) -> None:
        listed = urls.split(",") if isinstance(urls, str) else urls or [DEFAULT_URL]
        token = (token or "").strip()
        self._addresses = [Address(url.strip().rstrip("/"), token) for url in listed]
        if not all(re.fullmatch(r"https?://[^\s@?#]+", each.url) for each in self._addresses):
            raise ValueError(
                f"threadmend's URL must look like {DEFAULT_URL}, with commas between several; "
                "correct THREADMEND_URL or url="
            )
        if not re.fullmatch(r"[ -~]+", token):
            raise ValueError(
                "threadmend's token is missing, or is not one line of ASCII; set THREADMEND_TOKEN "
                "to the daemon's, which is in the file `token` of its data folder"
            )
        self.most_tries = len(self._addresses)
        self._current = self._addresses[0]

    def known(self) -> Address:
        return self._current

    def find(self) -> Address:
        return self._current

    def move_on(self, failed: Address, setback: Setback) -> bool:
        if setback is Setback.UNAUTHORIZED:
            return False
        # Several calls may fail at the same daemon, and only the first may advance the list.
        if failed is self._current:
            self._current = self._addresses[(self._addresses.index(failed) + 1) % self.most_tries]
        return True
