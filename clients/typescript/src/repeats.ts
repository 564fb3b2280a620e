/** Which calls may be sent again when it is not known whether they ran. */

import type { Method } from "./methods.js";

const HARMLESS_PREFIXES = [
  ...["chat.", "recall.", "threads.", "turns.", "summary.", "events.", "retention."],
  ...["sessions.list", "sessions.archived.", "accounts.list", "accounts.put"],
  ...["turn.claim", "turn.recall", "turn.refresh"],
];

export function isRepeatable(method: Method, params: Record<string, unknown>): boolean {
  switch (method) {
    case "turn.begin":
      return Boolean(params.callId || !params.claimMs);
    case "turn.record":
      return typeof params.index === "number";
    case "turn.commit":
      return Boolean(params.idempotencyKey);
    default:
      return HARMLESS_PREFIXES.some((start) => method.startsWith(start));
  }
}
