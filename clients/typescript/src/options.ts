/** A turn's options, and the turn.begin call that they make. */

import type { Fields } from "./json.js";
import type { Params, Schemas } from "./methods.js";
import type { Trigger } from "./platforms/adapter.js";
import { adapterFor, type Platform, threadName } from "./platforms/index.js";

const DEFAULT_CLAIM_MS = 30_000;
const DEFAULT_WAIT_MS = 300_000;

type SetByClient = "platform" | "event" | "trigger" | "exclude" | "callId" | "claimMs" | "ownPosts" | "upToNow";

/** turn.begin's parameters, less those that the event gives. */
export interface TurnOptions extends Omit<Params<"turn.begin">, SetByClient> {
  /** True by default: the bot's posts that no turn recorded join the conversation. */
  ownPosts?: boolean;
  /** True by default: the turn also answers what the asker has said since the trigger. */
  upToNow?: boolean;
  /** On Slack and Matrix, `turn.where` opens a thread under a message that is in none. */
  inThread?: boolean;
  /** Show this turn's tool calls and results in other people's turns too, not only the asker's. */
  share?: boolean;
  /** How long a crashed bot holds up its thread: 30 seconds by default. */
  claimMs?: number;
  /** How long to wait for the thread's earlier turns: 5 minutes by default. */
  waitMs?: number;
}

/** A turn that has not begun yet. */
export interface TurnRequest<P extends Platform = Platform> {
  platform: P;
  trigger: Trigger;
  thread: string;
  /** The fields that open a thread under the trigger, if the turn is to do that. */
  newThread?: Fields;
  sessionKey?: string;
  format?: Schemas["Format"];
  maxChars?: number;
  share?: boolean;
  claimMs: number;
  waitMs: number;
  params: Fields;
}

export function turnRequest<P extends Platform>(platform: P, trigger: Trigger, options: TurnOptions): TurnRequest<P> {
  const { waitMs = DEFAULT_WAIT_MS, claimMs = DEFAULT_CLAIM_MS, share, inThread, ...given } = options;
  const { ownPosts = true, upToNow = true } = given;
  if (!(claimMs > 0)) throw new RangeError("claimMs must be above 0; leave it out for 30 seconds");
  const named = trigger.kind === "missed" ? { trigger: trigger.id } : { platform, event: trigger.event };
  // An action is no message on the platform, so no thread can be opened under it.
  const opensThread = inThread && trigger.kind !== "action";
  return {
    platform,
    trigger,
    thread: options.thread ?? threadName(platform, options.account ?? undefined, trigger.path),
    newThread: opensThread ? adapterFor(platform).threadUnder(trigger.id) : undefined,
    sessionKey: options.sessionKey ?? undefined,
    format: options.format ?? undefined,
    maxChars: options.maxChars ?? undefined,
    share,
    claimMs,
    waitMs,
    // The daemon knows a repeated call by its callId, and hands it the claim of the first.
    params: { ...given, ...named, claimMs, ownPosts, upToNow, callId: crypto.randomUUID() },
  };
}
