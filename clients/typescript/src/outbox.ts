/** Sends writes, and keeps those that the daemon could not take for another try. */

import { setTimeout as sleep } from "node:timers/promises";
import type { Backlog } from "./backlog.js";
import type { Commit } from "./commit.js";
import { Unavailable } from "./errors.js";
import type { Logger } from "./logger.js";
import type { Outage } from "./outage.js";

const MAX_WAITING = 1000;
const FIRST_PAUSE_MS = 250;
const LONGEST_PAUSE_MS = 15_000;

export class Outbox {
  readonly #outage: Outage;
  readonly #log: Logger;
  readonly #waiting = new Set<Backlog>();
  #isRetrying = false;

  constructor(outage: Outage, log: Logger) {
    this.#outage = outage;
    this.#log = log;
  }

  /** Rejects if the daemon refuses it, but not if the daemon is away. */
  async send(backlog: Backlog, commit: Commit): Promise<void> {
    backlog.commits.push(commit);
    try {
      if (!this.#outage.isHanging) await backlog.deliver();
    } catch (error) {
      if (!(error instanceof Unavailable)) throw error;
      this.#log.warn(`a write in ${backlog.thread} will be sent again: ${error.message}`);
    } finally {
      if (backlog.commits.length > 0) this.#keep(backlog);
    }
  }

  /** Tries once to send the writes that wait, oldest first: one thread's, or all. */
  async retry(thread?: string): Promise<void> {
    const backlogs = [...this.#waiting].filter((backlog) => thread === undefined || backlog.thread === thread);
    for (const backlog of backlogs) {
      const failure = await this.#deliverPastRefusals(backlog);
      if (backlog.commits.length === 0) this.#waiting.delete(backlog);
      // An internal error may concern one session only, so the others get their try.
      if (failure && failure.code !== "internal") return;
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

  /** Waits for a daemon that may only be restarting, and gives up the rest. */
  readonly close = async (): Promise<void> => {
    await this.flush(this.#outage.msLeft);
    this.#discard();
  };

  readonly #discard = (): void => {
    for (const backlog of this.#waiting) {
      this.#log.error(`threadmend is away, so this is given up: ${backlog.describe()}`);
    }
    this.#waiting.clear();
  };

  async #deliverPastRefusals(backlog: Backlog): Promise<Unavailable | undefined> {
    while (backlog.commits.length > 0) {
      try {
        await backlog.deliver();
      } catch (error) {
        if (error instanceof Unavailable) return error;
        this.#log.error(`a write in ${backlog.thread} was refused: ${error}`);
      }
    }
    return undefined;
  }

  #keep(backlog: Backlog): void {
    this.#waiting.add(backlog);
    const [oldest] = this.#waiting;
    if (oldest && this.#waiting.size > MAX_WAITING) {
      this.#waiting.delete(oldest);
      this.#log.error(`too many turns wait, so this is given up: ${oldest.describe()}`);
    }
    if (!this.#isRetrying) void this.#drain();
  }

  async #drain(): Promise<void> {
    this.#isRetrying = true;
    // After process.exit() nothing can be sent any more, only reported.
    process.once("beforeExit", this.close).once("exit", this.#discard);
    for (let pause = FIRST_PAUSE_MS; this.#waiting.size > 0; pause = Math.min(pause * 2, LONGEST_PAUSE_MS)) {
      // Waiting for the daemon must not keep a finished program alive.
      await sleep(pause, undefined, { ref: false });
      await this.retry();
    }
    process.off("beforeExit", this.close).off("exit", this.#discard);
    this.#isRetrying = false;
  }
}
