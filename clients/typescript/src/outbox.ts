/** Sends commits, and keeps those that the daemon could not take for another try. */

import { setTimeout as sleep } from "node:timers/promises";
import { type Commit, fallbackFor, paramsOf } from "./commit.js";
import type { Connection } from "./connection.js";
import { ThreadmendError, Unavailable } from "./errors.js";
import type { Logger } from "./logger.js";

const MAX_WAITING = 1000;
const FIRST_PAUSE_MS = 250;
const LONGEST_PAUSE_MS = 15_000;

/** Two retries may send one commit at once: its idempotency key makes that harmless. */
export class Outbox {
  readonly #connection: Connection;
  readonly #log: Logger;
  readonly #waiting = new Set<Commit>();
  #isRetrying = false;

  constructor(connection: Connection, log: Logger) {
    this.#connection = connection;
    this.#log = log;
  }

  holds(thread: string): boolean {
    return [...this.#waiting].some((commit) => commit.thread === thread);
  }

  /** Rejects if the daemon refuses it, but not if the daemon is away. */
  async send(commit: Commit): Promise<void> {
    try {
      await this.#deliver(commit);
    } catch (error) {
      if (!(error instanceof Unavailable)) throw error;
      this.#log.warn(`a commit in ${commit.thread} will be sent again: ${error.message}`);
      this.#keep(commit);
    }
  }

  /** Tries once more what waits, oldest first. */
  async retry(thread?: string): Promise<void> {
    const commits = [...this.#waiting].filter((commit) => thread === undefined || commit.thread === thread);
    for (const commit of commits) {
      try {
        await this.#deliver(commit);
      } catch (error) {
        // An internal error may concern one session only, so the others get their try.
        if (error instanceof Unavailable && error.code === "internal") continue;
        if (error instanceof Unavailable) return;
        this.#log.error(`a commit in ${commit.thread} was refused: ${error}`);
      }
      this.#waiting.delete(commit);
    }
  }

  async flush(waitMs: number): Promise<boolean> {
    const end = performance.now() + waitMs;
    await this.retry();
    while (this.#waiting.size > 0 && performance.now() < end) {
      await sleep(FIRST_PAUSE_MS);
      await this.retry();
    }
    return this.#waiting.size === 0;
  }

  discard(): void {
    if (this.#waiting.size > 0) this.#log.error(`${this.#waiting.size} commits are given up, as threadmend is away`);
    this.#waiting.clear();
  }

  async #deliver(commit: Commit): Promise<void> {
    try {
      await this.#connection.call("turn.commit", paramsOf(commit));
    } catch (error) {
      if (!(error instanceof ThreadmendError)) throw error;
      const fallback = fallbackFor(commit, error);
      if (fallback) await this.#deliver(fallback);
      // A reset is no mistake of the bot's.
      if (!fallback || error.code !== "conflict") throw error;
    }
  }

  #keep(commit: Commit): void {
    this.#waiting.add(commit);
    const [oldest] = this.#waiting;
    if (oldest && this.#waiting.size > MAX_WAITING) {
      this.#waiting.delete(oldest);
      this.#log.error(`too many commits wait, so one in ${oldest.thread} is given up`);
    }
    if (!this.#isRetrying) void this.#drain();
  }

  async #drain(): Promise<void> {
    this.#isRetrying = true;
    for (let pause = FIRST_PAUSE_MS; this.#waiting.size > 0; pause = Math.min(pause * 2, LONGEST_PAUSE_MS)) {
      // Waiting for the daemon must not keep a finished program alive.
      await sleep(pause, undefined, { ref: false });
      await this.retry();
    }
    this.#isRetrying = false;
  }
}
