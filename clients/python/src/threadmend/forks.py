"""Lets an object mend itself in a forked child, which has its locks but none of its threads."""

import os
from collections.abc import Callable
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

T = TypeVar("T")

_menders: WeakKeyDictionary[Any, Callable[[Any], None]] = WeakKeyDictionary()


def after_fork(owner: T, mend: Callable[[T], None]) -> None:
    """`mend` must not refer to `owner`, or that would never be freed."""
    _menders[owner] = mend


def _mend_all() -> None:
    for owner, mend in list(_menders.items()):
        mend(owner)


# Windows has no fork.
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_mend_all)
