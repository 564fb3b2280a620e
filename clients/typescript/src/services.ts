import type { Connection } from "./connection.js";
import type { EventQueue } from "./event-queue.js";
import type { Logger } from "./logger.js";
import type { Outbox } from "./outbox.js";
import type { Summaries } from "./summaries.js";

/** What a client and all its turns share. */
export interface Services {
  connection: Connection;
  outbox: Outbox;
  events: EventQueue;
  summaries?: Summaries;
  log: Logger;
  /** A bot may run missedTurns on a timer, and must not get the same warnings each time. */
  warnOnce(message: string): void;
}
