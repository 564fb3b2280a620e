/** What a bot's callback is given. */

import type { Result, Schemas } from "./methods.js";
import type { Where } from "./platforms/adapter.js";
import type { Platform } from "./platforms/index.js";

// biome-ignore lint/suspicious/noExplicitAny: it must fit each model library's own type, and we depend on none
export type ModelMessage = any;

/** What `add`, `posted` and `seen` record is on disk once they are awaited, or in the outbox. */
export interface Turn<P extends Platform = Platform> {
  /** The session so far, to pass to the model as it is. */
  readonly conversation: ModelMessage[];
  /** What the bot has not seen, for a bot that keeps its own history. */
  readonly text: string;
  /** The fields that send a post to this turn's thread. */
  readonly where: Where[P];
  readonly thread: string;
  /** The id of the channel, DM or room. On Discord, a thread is a channel of its own. */
  readonly channel: string;
  /** The id of the message to answer. An action has none while the turn is offline. */
  readonly trigger: string;
  /** All that turn.begin or the last refresh gave, unless the turn is offline. */
  readonly result: Result<"turn.begin"> | undefined;
  /** The daemon is away: the conversation holds the event alone, and nothing is claimed. */
  readonly offline: boolean;
  /** An earlier try at this trigger broke off. The conversation has what it recorded. */
  readonly resumed: boolean;
  /** The calls that earlier turns left without a result, as for an approval. */
  readonly pending: Schemas["PendingCall"][];
  /** The definition of the tool `recall` in the turn's format. For the AI SDK it includes `execute`. */
  readonly recallTool: ModelMessage;
  /** Set once a refresh finds that the trigger was edited or deleted. */
  readonly triggerChange: "edited" | "deleted" | undefined;
  /** At the last renewal or refresh, another turn had taken over. Do not post then. */
  readonly lost: boolean;
  /** Aborts when the claim is lost. Pass it to the model call. */
  readonly signal: AbortSignal;
  /** Up to 4 KiB of the bot's own notes on this turn, which turns.list shows. */
  readonly meta: Record<string, unknown>;

  /** Records the model's tool calls and their results, in the turn's format. */
  add(...messages: object[]): Promise<void>;
  /** Records a post, from what the library returned for it or from its id. */
  posted<Sent>(sent: Sent, text?: string): Promise<Sent>;
  /** Names a post that is no part of the conversation, such as "Thinking...". */
  seen<Sent>(sent: Sent): Promise<Sent>;
  /**
   * Takes in what has happened meanwhile. True means that `conversation` is new. With `read`, the daemon asks the
   * platform even if no event has told it of news.
   */
  refresh(options?: { read?: boolean }): Promise<boolean>;
  /** Searches what this thread's readers may read, for a question or keywords. */
  recall(query: string, options?: { limit?: number }): Promise<Result<"turn.recall">>;
  /** Runs the model's call of `recallTool`, and gives its result in the turn's format. */
  recallResult(call: object): Promise<ModelMessage>;
  /** Asks the daemon now. False means that another turn has taken over. */
  renew(): Promise<boolean>;
  /** Leaves the trigger unanswered when the turn ends, as an exception would. */
  abandon(): void;
}

export type Answer<P extends Platform, T> = (turn: Turn<P>) => T | Promise<T>;

/** Fails before anything is claimed, for callers that have no types. */
export function checkAnswer(answer: unknown): void {
  if (typeof answer !== "function") {
    throw new TypeError("turn() needs a callback; write turn(platform, event, { format }, async (turn) => { ... })");
  }
}
