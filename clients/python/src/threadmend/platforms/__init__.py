"""Reads the objects of Bolt and discord.py by their shape, so that neither is a dependency."""

from typing import Any

from . import discord, matrix, slack
from .base import Adapter, Post

ADAPTERS: dict[str, Adapter] = {"slack": slack, "discord": discord, "matrix": matrix}


def adapter_for(platform: str) -> Adapter:
    if platform not in ADAPTERS:
        raise ValueError(f"{platform!r} is no platform; use one of {', '.join(ADAPTERS)}")
    return ADAPTERS[platform]


def thread_name(platform: str, account: str | None, path: str) -> str:
    return f"{platform}@{account}:{path}" if account else f"{platform}:{path}"


def platform_of(thread: str) -> str:
    return thread.partition(":")[0].partition("@")[0]


def path_of(thread: str) -> str:
    return thread.partition(":")[2]


def read_post(platform: str, sent: Any) -> Post:
    if isinstance(sent, str | int) and sent:
        return Post(str(sent))
    post = adapter_for(platform).read_post(sent)
    if post is None:
        raise ValueError(
            f"this {type(sent).__name__} has no {platform} message id; pass what the call that "
            "posted returned (awaited, if it is async), or the id as a string"
        )
    return post


def text_of(post: Post, given: str | None) -> str:
    text = post.text if given is None else given
    if not isinstance(text, str) or not text.strip():
        raise ValueError(f"the post {post.id} has no text; pass a string that says what it shows")
    return text
