/** Turns what the bot does into writes. */

import type { Commit } from "./commit.js";
import { Draft } from "./draft.js";
import type { Fields } from "./json.js";
import { postTurn } from "./messages.js";
import type { TurnRequest } from "./options.js";

type Content = Partial<Pick<Commit, "turns" | "posts" | "seen">>;

/**
 * Each method gives the write to send now, if there is one. An offline turn has no batch to record under, so it
 * collects all for one commit at its end.
 */
export class Recorder {
  readonly draft: Draft = new Draft();
  readonly #request: TurnRequest;
  readonly #thread: string;
  readonly #isOffline: boolean;
  #turns: Fields[] = [];
  #seen: string[] = [];

  constructor(request: TurnRequest, thread: string, { isOffline }: { isOffline: boolean }) {
    this.#request = request;
    this.#thread = thread;
    this.#isOffline = isOffline;
  }

  add(messages: Fields[]): Commit | undefined {
    const turns = this.draft.add(messages);
    return turns.length > 0 ? this.#record({ turns }) : undefined;
  }

  post(messageId: string, text: string): Commit | undefined {
    // A post that was edited stands once, with its last text.
    this.#turns = this.#turns.filter((turn) => turn.messageId !== messageId);
    this.#seen = this.#seen.filter((seen) => seen !== messageId);
    return this.#record({ turns: [this.draft.post(messageId, text)], posts: [postTurn(messageId, text)] });
  }

  see(messageId: string): Commit | undefined {
    return this.#record({ seen: [messageId] });
  }

  /** The commit that answers the trigger. */
  finish(trigger: string, meta: Fields | undefined): Commit {
    const turns = [...this.#turns, ...this.draft.takeAnswer()];
    return { ...this.#commit({ turns, posts: this.draft.posts, seen: this.#seen }), trigger, meta };
  }

  /** What is still to be written of a turn that leaves its trigger open. */
  giveUp(): Commit | undefined {
    if (this.#turns.length === 0 && this.#seen.length === 0) return undefined;
    return this.#commit({ turns: this.#turns, posts: this.draft.posts, seen: this.#seen });
  }

  #commit({ turns = [], posts = [], seen = [] }: Content): Commit {
    const { sessionKey, format, share } = this.#request;
    return { thread: this.#thread, sessionKey, format, share, idempotencyKey: crypto.randomUUID(), turns, posts, seen };
  }

  #record(content: Content): Commit | undefined {
    const commit = this.#commit(content);
    if (!this.#isOffline) return { ...commit, isInterim: true };
    this.#turns.push(...commit.turns);
    this.#seen.push(...commit.seen);
    return undefined;
  }
}
