/** One write to the daemon, and the smaller ones that stand in for it if the daemon refuses. */

import type { ThreadmendError } from "./errors.js";
import type { Fields } from "./json.js";

/** The daemon's name for a running turn, and how many turns it has recorded under it. */
export interface Batch {
  id: string;
  recorded: number;
}

export interface Commit {
  thread: string;
  sessionKey?: string;
  idempotencyKey: string;
  /** The model's messages to record, which the daemon calls turns. */
  turns: Fields[];
  /** Those of them that were posted, as plain text. */
  posts: Fields[];
  seen: string[];
  format?: string;
  share?: boolean;
  meta?: Fields;
  /** The bot's turn goes on after this write, so it is sent as turn.record. */
  isInterim?: boolean;
  /** The message that this commit marks as answered. */
  trigger?: string;
}

export function callFor(commit: Commit, batch?: Batch): [method: "turn.record" | "turn.commit", params: Fields] {
  const { posts, trigger, isInterim, meta, idempotencyKey, ...params } = commit;
  if (batch && isInterim) return ["turn.record", { ...params, batchId: batch.id, index: batch.recorded }];
  if (batch) return ["turn.commit", { ...params, meta, idempotencyKey, batchId: batch.id }];
  // Without a batch the daemon does not know the asker, and would show the steps to all.
  const turns = commit.share ? commit.turns : posts;
  const seen = trigger ? [...commit.seen, trigger] : commit.seen;
  return ["turn.commit", { ...params, meta, idempotencyKey, turns, seen }];
}

export function postsOnly(commit: Commit): Commit {
  return { ...commit, turns: commit.posts, format: undefined, meta: undefined };
}

/** The write without its steps and `meta`, so that a refusal loses no post or answer. */
export function fallbackFor(commit: Commit, refusal: ThreadmendError): Commit | undefined {
  const isBadContent = refusal.code === "invalid_params" || refusal.code === "too_large";
  const isWorthSending = commit.posts.length > 0 || !commit.isInterim;
  return isBadContent && isWorthSending && commit.turns !== commit.posts ? postsOnly(commit) : undefined;
}
