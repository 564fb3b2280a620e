"""Which calls may be sent again when it is not known whether they ran."""

from collections.abc import Mapping
from typing import Any

_HARMLESS_PREFIXES = (
    *("chat.", "recall.", "threads.", "turns.", "summary.", "events.", "retention."),
    *("sessions.list", "sessions.archived.", "accounts.list", "accounts.put"),
    *("turn.claim", "turn.recall", "turn.refresh"),
)


def is_repeatable(method: str, params: Mapping[str, Any]) -> bool:
    match method:
        case "turn.begin":
            return bool(params.get("callId") or not params.get("claimMs"))
        case "turn.record":
            return params.get("index") is not None
        case "turn.commit":
            return bool(params.get("idempotencyKey"))
    return method.startswith(_HARMLESS_PREFIXES)
