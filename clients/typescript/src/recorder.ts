/** Makes writes out of the bot's calls of `add`, `posted` and `seen`. */

import type { Commit } from "./commit.js";
import { Draft } from "./draft.js";
import type { Fields } from "./json.js";
import { postTurn } from "./messages.js";
import type { TurnRequest } from "./options.js";

type Content = Partial<Pick<Commit, "turns" | "posts" | "seen">>;

/**
 * Each method gives the write to send now, if there is one. An offline turn has no batch to record under, so its
 * writes are held for one commit at its end.
 */
export class Recorder {
  readonly draft: Draft = new Draft();
  readonly #request: TurnRequest;
  readonly #thread: string;
  readonly #isOffline: boolean;
  #heldTurns: Fields[] = [];
  #heldSeen: string[] = [];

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
    // Drop what is held for this id, so that an edited post is recorded with its last text.
    this.#heldTurns = this.#heldTurns.filter((turn) => turn.messageId !== messageId);
    this.#heldSeen = this.#heldSeen.filter((seen) => seen !== messageId);
    return this.#record({ turns: [this.draft.post(messageId, text)], posts: [postTurn(messageId, text)] });
  }

  see(messageId: string): Commit | undefined {
    return this.#record({ seen: [messageId] });
  }

  /** The commit that answers the trigger. */
  finish(trigger: string, meta: Fields | undefined): Commit {
    const turns = [...this.#heldTurns, ...this.draft.takeAnswer()];
    return { ...this.#commit({ turns, posts: this.draft.posts, seen: this.#heldSeen }), trigger, meta };
  }

  /** The writes that an offline turn has held, as a commit that answers nothing. */
  giveUp(): Commit | undefined {
    if (this.#heldTurns.length === 0 && this.#heldSeen.length === 0) return undefined;
    return this.#commit({ turns: this.#heldTurns, posts: this.draft.posts, seen: this.#heldSeen });
  }

  #commit({ turns = [], posts = [], seen = [] }: Content): Commit {
    const { sessionKey, format, share } = this.#request;
    return { thread: this.#thread, sessionKey, format, share, idempotencyKey: crypto.randomUUID(), turns, posts, seen };
  }

  #record(content: Content): Commit | undefined {
    const commit = this.#commit(content);
    if (!this.#isOffline) return { ...commit, isInterim: true };
    this.#heldTurns.push(...commit.turns);
    this.#heldSeen.push(...commit.seen);
    return undefined;
  }
}
