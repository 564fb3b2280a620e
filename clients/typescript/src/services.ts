import type { Connection } from "./connection.js";
import type { EventQueue } from "./event-queue.js";
import type { Logger } from "./logger.js";
import type { Outbox } from "./outbox.js";

/** What a client and all its turns share. */
export interface Services {
  connection: Connection;
  outbox: Outbox;
  events: EventQueue;
  log: Logger;
  /** For what a bot that catches up on a timer would be told each time. */
  warnOnce(message: string): void;
}
