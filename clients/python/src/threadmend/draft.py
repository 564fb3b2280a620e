"""Decides what a turn records, so that an answer that is added and posted is recorded once."""

import re

from .messages import Message, is_answer, post_turn, text_in, with_text

# Reformatting changes markup, links and mentions, but leaves at least this share of the words.
SHARE_OF_WORDS_KEPT = 0.8


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text) or text.split()


class Draft:
    """Holds the model's answer back until it is posted, and then gives it as that post.

    It has to wait, because a recorded message cannot be given a post's id later. `add`, `post` and
    `take_answer` return the messages that are ready to be recorded.
    """

    def __init__(self) -> None:
        self._answer: Message | None = None
        self._post_texts: dict[str, str] = {}

    def add(self, messages: list[Message]) -> list[Message]:
        ready = []
        for message in messages:
            ready += self.take_answer()
            if is_answer(message):
                self._answer = message
            else:
                ready.append(message)
        return ready

    def post(self, message_id: str, text: str) -> Message:
        self._post_texts[message_id] = text
        answer, self._answer = self._answer, None
        if answer is None:
            return post_turn(message_id, text)
        return with_text(answer, text) | {"messageId": message_id}

    def take_answer(self) -> list[Message]:
        """Hands over the held answer, unless a post has its words, as after a stream."""
        answer, self._answer = self._answer, None
        return [answer] if answer and not self._was_posted(text_in(answer)) else []

    def drop_answer(self) -> None:
        self._answer = None

    @property
    def posts(self) -> list[Message]:
        return [post_turn(message_id, text) for message_id, text in self._post_texts.items()]

    def _was_posted(self, text: str) -> bool:
        posted = {word for post in self._post_texts.values() for word in _words(post)}
        words = _words(text)
        return sum(word in posted for word in words) >= SHARE_OF_WORDS_KEPT * len(words)
