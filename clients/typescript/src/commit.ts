/** A turn.commit call, and the smaller ones that stand in for it if the daemon refuses. */

import type { ThreadmendError } from "./errors.js";
import type { Fields } from "./json.js";

export interface Commit {
  thread: string;
  sessionKey?: string;
  idempotencyKey: string;
  turns: Fields[];
  /** The turns that were posted, as plain text. */
  posts: Fields[];
  seen: string[];
  format?: string;
  share?: boolean;
  meta?: Fields;
  batchId?: string;
  /** The message that this commit marks as answered. */
  trigger?: string;
}

export function paramsOf({ posts, trigger, seen, ...commit }: Commit): Fields {
  // Only a batch names the asker. Without one, the daemon would show the steps to everyone.
  const turns = commit.batchId || commit.share ? commit.turns : posts;
  // A batch acknowledges its own trigger.
  return { ...commit, turns, seen: trigger && !commit.batchId ? [...seen, trigger] : seen };
}

/** What to send instead, so that the posts are known and are not answered again. */
export function fallbackFor(commit: Commit, refusal: ThreadmendError): Commit | undefined {
  const postsOnly = { ...commit, turns: commit.posts, format: undefined, meta: undefined };
  if (refusal.code === "conflict" && commit.batchId) {
    // The session was reset during the turn, and the new one gets only what people saw.
    return { ...postsOnly, batchId: undefined };
  }
  const isBadContent = refusal.code === "invalid_params" || refusal.code === "too_large";
  return isBadContent && commit.turns !== commit.posts ? postsOnly : undefined;
}
