/** Delivers one turn's writes in the order in which they were made. */

import { type Batch, type Commit, callFor, fallbackFor, postsOnly } from "./commit.js";
import type { Connection } from "./connection.js";
import { ThreadmendError, Unavailable } from "./errors.js";
import type { Fields } from "./json.js";
import type { Result } from "./methods.js";

type OnCommitted = (committed: Result<"turn.commit">) => void;

/** A write is numbered only as it is sent, because the daemon refuses a gap in `index`. */
export class Backlog {
  readonly thread: string;
  readonly commits: Commit[] = [];
  readonly #connection: Connection;
  readonly #onCommitted: OnCommitted | undefined;
  #batch: Batch | undefined;
  #sending: Promise<unknown> = Promise.resolve();

  constructor(connection: Connection, thread: string, batchId?: string, onCommitted?: OnCommitted) {
    this.#connection = connection;
    this.#onCommitted = onCommitted;
    this.thread = thread;
    this.#batch = batchId ? { id: batchId, recorded: 0 } : undefined;
  }

  /** Rejects at the first failure. The write stays queued, unless the daemon has refused it. */
  deliver(): Promise<void> {
    return this.#inOrder(() => this.#sendAll());
  }

  /** Sends the queued writes first, because the old batch takes none after a refresh. */
  refresh(params: Fields, timeoutMs: number): Promise<Result<"turn.refresh">> {
    return this.#inOrder(async () => {
      await this.#sendAll();
      const named = { ...params, thread: this.thread, batchId: this.#batch?.id };
      const news = await this.#connection.call("turn.refresh", named, timeoutMs);
      if (news.batchId) this.#batch = { id: news.batchId, recorded: 0 };
      return news;
    });
  }

  /** Describes the queued writes for the log, without their text. */
  describe(): string {
    const posts = new Set(this.commits.flatMap((commit) => commit.posts).map((post) => post.messageId));
    return `${this.commits.length} write(s) in ${this.thread} (posts: ${[...posts].join(", ") || "none"})`;
  }

  #inOrder<T>(work: () => Promise<T>): Promise<T> {
    const done = this.#sending.then(work);
    this.#sending = Promise.allSettled([done]);
    return done;
  }

  async #sendAll(): Promise<void> {
    while (this.commits[0]) {
      try {
        await this.#send(this.commits[0]);
      } catch (error) {
        if (!(error instanceof Unavailable)) this.commits.shift();
        throw error;
      }
      this.commits.shift();
    }
  }

  async #send(commit: Commit): Promise<void> {
    try {
      const written = await this.#connection.call(...callFor(commit, this.#batch));
      if (this.#batch) this.#batch.recorded += commit.turns.length;
      if (!commit.isInterim) this.#onCommitted?.(written);
    } catch (error) {
      if (!(error instanceof ThreadmendError)) throw error;
      if (error.code === "conflict" && this.#batch) {
        // The session was reset during the turn. The new one gets only the posts.
        await this.#connection.call(...callFor(postsOnly(commit)));
        return;
      }
      const fallback = fallbackFor(commit, error);
      if (fallback) await this.#send(fallback);
      throw error;
    }
  }
}
