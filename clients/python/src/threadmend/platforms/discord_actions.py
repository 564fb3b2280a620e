"""Discord's clicks, commands and reactions, as discord.py or the gateway hands them over."""

from collections.abc import Mapping
from typing import Any

from .base import Trigger

DISPATCHES = ("INTERACTION_CREATE", "MESSAGE_REACTION_ADD")
COMMAND = 2
COMPONENT = 3


def raw_user(user: Any) -> dict[str, Any]:
    return {
        "id": str(user.id),
        "username": user.name,
        "global_name": user.global_name,
        "bot": user.bot,
    }


def _raw_interaction(interaction: Any) -> dict[str, Any]:
    raw = {
        "id": str(interaction.id),
        "type": interaction.type.value,
        "channel_id": interaction.channel_id and str(interaction.channel_id),
        "user": raw_user(interaction.user),
        "data": interaction.data,
    }
    if message := interaction.message:
        # A button's label is only in its message.
        components = [component.to_dict() for component in message.components]
        raw["message"] = {"id": str(message.id), "components": components}
    return raw


def _raw_reaction(channel_id: int, message_id: int, user_id: int, emoji: Any) -> dict[str, Any]:
    custom_id = getattr(emoji, "id", None)
    return {
        "channel_id": str(channel_id),
        "message_id": str(message_id),
        "user_id": str(user_id),
        "emoji": {"id": custom_id and str(custom_id), "name": getattr(emoji, "name", emoji)},
    }


def _raw_action(given: Any) -> Any:
    """discord.py does not keep the gateway's JSON, so this puts it together again."""
    match given:
        case {"t": kind, "d": data}:
            return data if kind in DISPATCHES else None
        case Mapping():
            return given
        case (reaction, user) if hasattr(reaction, "emoji"):
            message = reaction.message
            raw = _raw_reaction(message.channel.id, message.id, user.id, reaction.emoji)
            return raw | {"user": raw_user(user)}
        case _ if getattr(given, "event_type", None) == "REACTION_ADD":
            raw = _raw_reaction(given.channel_id, given.message_id, given.user_id, given.emoji)
            return raw | ({"user": raw_user(given.member)} if given.member else {})
        case _ if hasattr(given, "followup"):
            return _raw_interaction(given)
        case _:
            return None


def _as_typed(option: Mapping[str, Any]) -> str:
    """A command with its options, as Discord shows them: `weather city:Bergen`."""
    if "value" in option:
        return f"{option['name']}:{option['value']}"
    return " ".join([option["name"], *map(_as_typed, option.get("options") or [])])


def read_action(given: Any) -> Trigger | None:
    raw = _raw_action(given)
    match raw:
        case {"emoji": {"name": text}, "user_id": user}:
            pass
        case {"type": kind, "data": Mapping() as data} if kind in (COMMAND, COMPONENT):
            user = ((raw.get("member") or raw).get("user") or {}).get("id", "")
            chosen = ", ".join(data.get("values") or []) or data.get("custom_id", "")
            text = f"/{_as_typed(data)}" if kind == COMMAND else chosen
        case _:
            return None
    channel = raw.get("channel_id") or (raw.get("channel") or {}).get("id")
    if not channel:
        raise ValueError("this action is in no channel, so no conversation can hold it")
    # An interaction's token lets anyone post as the bot, and the daemon has no use for it.
    event = {name: value for name, value in raw.items() if name != "token"}
    return Trigger.of_action(event, str(channel), str(user), text or "")
