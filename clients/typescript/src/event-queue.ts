/** Passes the bot's events on in the background, in the order in which they came. */

import type { Connection } from "./connection.js";
import type { Fields } from "./json.js";
import type { Logger } from "./logger.js";
import { waitAtMost } from "./wait.js";

const MAX_WAITING = 10_000;
/** A push only hands the event over, so a daemon that needs longer is in trouble. */
export const PUSH_TIMEOUT_MS = 1000;
/** The longest that a turn waits for the events before it. */
const CATCH_UP_MS = 2000;
/** An outage loses many events, and a warning for each would flood the log. */
const WARN_EVERY_MS = 60_000;

interface QueuedEvent {
  params: Fields;
  /** Called once the event is sent or given up. */
  done(): void;
}

export class EventQueue {
  readonly #connection: Connection;
  readonly #log: Logger;
  readonly #waiting: QueuedEvent[] = [];
  #newest: Promise<void> = Promise.resolve();
  #isSending = false;
  #quietUntil = 0;

  constructor(connection: Connection, log: Logger) {
    this.#connection = connection;
    this.#log = log;
  }

  /** Takes the parameters of events.push, and returns at once. */
  put(params: Fields): void {
    this.#newest = new Promise((done) => this.#waiting.push({ params, done }));
    if (this.#waiting.length > MAX_WAITING) {
      this.#waiting.shift()?.done();
      this.noteLoss(`more than ${MAX_WAITING} events wait`);
    }
    if (!this.#isSending) void this.#drain();
  }

  /** Waits briefly until the daemon has all events that were put before this call. */
  async catchUp(): Promise<void> {
    if (this.#isSending && !this.#connection.outage.isHanging) await waitAtMost(this.#newest, CATCH_UP_MS);
  }

  noteLoss(cause: unknown): void {
    if (performance.now() < this.#quietUntil) return;
    this.#quietUntil = performance.now() + WARN_EVERY_MS;
    this.#log.warn(`an event was not passed on, and more may follow: ${cause}`);
  }

  /** Gives up the events that still wait, which would keep the program alive for a daemon that hangs. */
  async close(): Promise<void> {
    await this.catchUp();
    for (const event of this.#waiting.splice(0)) {
      event.done();
      this.noteLoss("the client was closed");
    }
  }

  async #drain(): Promise<void> {
    this.#isSending = true;
    for (let event = this.#waiting.shift(); event; event = this.#waiting.shift()) {
      await this.#send(event.params);
      event.done();
    }
    this.#isSending = false;
  }

  async #send(params: Fields): Promise<void> {
    try {
      await this.#connection.throughRestart(() => this.#connection.call("events.push", params, PUSH_TIMEOUT_MS));
    } catch (error) {
      this.noteLoss(error);
    }
  }
}
