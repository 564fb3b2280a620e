/** Keeps a turn's claim while the bot works. */

import type { Connection } from "./connection.js";
import type { Logger } from "./logger.js";
import type { Begun } from "./methods.js";

/** Two renewals in a row may fail before the claim runs out. */
const RENEWALS_PER_CLAIM = 3;

export class Claim {
  readonly #connection: Connection;
  readonly #log: Logger;
  readonly #claimMs: number;
  readonly #onLost: () => void;
  readonly #timer: ReturnType<typeof setInterval>;
  #begun: Begun;
  #renewal: Promise<void> | undefined;
  #isOver = false;

  constructor(connection: Connection, log: Logger, begun: Begun, claimMs: number, onLost: () => void) {
    this.#connection = connection;
    this.#log = log;
    this.#begun = begun;
    this.#claimMs = claimMs;
    this.#onLost = onLost;
    this.#timer = setInterval(() => this.renew(), claimMs / RENEWALS_PER_CLAIM).unref();
  }

  /** Joins the renewal that is under way, if there is one. */
  async renew(): Promise<void> {
    if (this.#isOver) return;
    this.#renewal ??= this.#renewNow().finally(() => {
      this.#renewal = undefined;
    });
    await this.#renewal;
  }

  /** Renews under the refresh's new batch from now on. */
  follow(refreshed: Begun): void {
    this.#begun = refreshed;
    if (refreshed.claim !== "granted") this.#lose();
  }

  async stop(): Promise<void> {
    this.#isOver = true;
    clearInterval(this.#timer);
    // A renewal that reached the daemon after the release would take the claim again.
    await this.#renewal;
  }

  async release(): Promise<void> {
    await this.stop();
    await this.#send(0);
  }

  async #renewNow(): Promise<void> {
    if ((await this.#send(this.#claimMs)) === "lost") this.#lose();
  }

  #lose(): void {
    this.#log.warn(`another turn has taken over in ${this.#begun.thread}`);
    this.#isOver = true;
    this.#onLost();
  }

  /** Returns how the claim stands, or nothing if the daemon did not say. */
  async #send(claimMs: number): Promise<string | undefined> {
    const { thread, sessionKey, batchId } = this.#begun;
    try {
      return (await this.#connection.call("turn.claim", { thread, sessionKey, batchId, claimMs })).claim;
    } catch (error) {
      this.#log.warn(`the claim on ${thread} may run out: ${error}`);
      return undefined;
    }
  }
}
