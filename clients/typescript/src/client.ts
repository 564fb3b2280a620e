import { setTimeout as sleep } from "node:timers/promises";
import { Backlog } from "./backlog.js";
import { Connection, type ConnectionOptions, REPEAT_PAUSE_MS } from "./connection.js";
import { ThreadmendError, Unavailable } from "./errors.js";
import { consoleLogger, type Logger } from "./logger.js";
import { postTurn } from "./messages.js";
import type { Method, Params, Result } from "./methods.js";
import { type TurnOptions, type TurnRequest, turnRequest } from "./options.js";
import { Outbox } from "./outbox.js";
import { adapterFor, type Platform, readPost, textOf, threadName } from "./platforms/index.js";
import { RunningTurn } from "./running-turn.js";
import type { Turn } from "./turn.js";

/** A daemon that hung must answer a cheap call this soon before a turn waits for it again. */
const PROBE_TIMEOUT_MS = 1000;
/** Slack wants its acknowledgement within three seconds, and a push may come before that. */
const PUSH_TIMEOUT_MS = 1000;

export interface ClientOptions extends ConnectionOptions {
  /** Hears of outages and lost claims. The console by default. */
  logger?: Logger;
}

export interface PostOptions {
  /** The daemon's account, if it has several on this platform. */
  account?: string;
  /** Needed only where the post does not say where it is. */
  thread?: string;
  sessionKey?: string;
}

/** A client of the daemon. Make one, and share it. */
export class Threadmend {
  readonly #connection: Connection;
  readonly #outbox: Outbox;
  readonly #log: Logger;

  constructor(options: ClientOptions = {}) {
    this.#connection = new Connection(options);
    this.#log = options.logger ?? consoleLogger;
    this.#outbox = new Outbox(this.#connection.outage, this.#log);
  }

  /** Calls any of the daemon's methods. */
  call<M extends Method>(method: M, params: Params<M>): Promise<Result<M>> {
    return this.#connection.call(method, params);
  }

  /**
   * Claims the event's message or action, runs `answer`, and marks it as answered. `answer` is not run if it is
   * answered, if a replica is answering it, or if the event is only a notice.
   */
  async turn<P extends Platform, T>(
    platform: P,
    event: unknown,
    options: TurnOptions,
    answer: (turn: Turn<P>) => T | Promise<T>,
  ): Promise<T | undefined> {
    if (typeof answer !== "function") {
      throw new TypeError("turn() needs a callback; write turn(platform, event, { format }, async (turn) => { ... })");
    }
    const request = turnRequest(platform, event, options);
    if (request.trigger.kind === "notice") return undefined;
    const result = await this.#begin(request);
    // Only the daemon can tell whether an edited message has been answered.
    const mustSkip = result ? result.claim !== "granted" : request.trigger.kind === "edit";
    if (mustSkip) return undefined;
    if (result?.reason) this.#log.warn(`the read of ${result.thread} is ${result.status}: ${result.reason.message}`);

    const turn = new RunningTurn(request, result, {
      connection: this.#connection,
      outbox: this.#outbox,
      log: this.#log,
    });
    let hasFailed = true;
    try {
      const answered = await answer(turn);
      hasFailed = false;
      return answered;
    } finally {
      await turn.end({ hasFailed });
    }
  }

  /** Records a post made outside a turn, from what the library returned for it. */
  async recordPost(platform: Platform, sent: unknown, text?: string, options: PostOptions = {}): Promise<void> {
    const post = readPost(platform, sent);
    const thread = options.thread ?? (post.path && threadName(platform, options.account, post.path));
    if (!thread) throw new TypeError(`the post ${post.id} does not say where it is; pass the thread option`);
    const posts = [postTurn(post.id, textOf(post, text))];
    const idempotencyKey = crypto.randomUUID();
    const commit = { thread, sessionKey: options.sessionKey, idempotencyKey, turns: posts, posts, seen: [] };
    await this.#outbox.send(new Backlog(this.#connection, thread), commit);
  }

  /** Passes an event on, and says whether its thread is followed. A failure is only logged. */
  async push(platform: Platform, event: unknown, { account }: { account?: string } = {}): Promise<boolean> {
    const hint = adapterFor(platform).readHint(event);
    if (!hint) return false;
    try {
      return (await this.#connection.call("events.push", { platform, account, event: hint }, PUSH_TIMEOUT_MS)).accepted;
    } catch (error) {
      this.#log.warn(`an event was not passed on: ${error}`);
      return false;
    }
  }

  /** Sends the writes that wait for the daemon, and says whether none is left. */
  flush(waitMs = 0): Promise<boolean> {
    return this.#outbox.flush(waitMs);
  }

  /** Waits out a restart for the writes that wait, and gives up the rest. So does the program's end. */
  close(): Promise<void> {
    return this.#outbox.close();
  }

  /** Gives nothing if the daemon is away. */
  async #begin(request: TurnRequest): Promise<Result<"turn.begin"> | undefined> {
    try {
      return await this.#waitForClaim(request);
    } catch (error) {
      if (!(error instanceof Unavailable)) throw error;
      this.#log.warn(`the turn in ${request.thread} has only its event: ${error.message}`);
      return undefined;
    }
  }

  async #waitForClaim(request: TurnRequest): Promise<Result<"turn.begin">> {
    const { waitMs, trigger } = request;
    const end = performance.now() + waitMs;
    while (true) {
      const begun = await this.#connection.throughRestart(() => this.#callBegin(request));
      if (begun.claim !== "busy") return begun;
      if (performance.now() >= end) {
        const cause = `another turn held ${begun.thread} for ${waitMs} ms, so ${trigger.id || "the action"} is not answered`;
        throw new ThreadmendError("busy", `${cause}; raise waitMs, or end turns sooner`);
      }
      await sleep(REPEAT_PAUSE_MS);
    }
  }

  async #callBegin({ thread, params }: TurnRequest): Promise<Result<"turn.begin">> {
    if (this.#connection.outage.isHanging) await this.#connection.call("accounts.list", {}, PROBE_TIMEOUT_MS);
    // The turns taken during an outage belong in this one's conversation.
    await this.#outbox.retry(thread);
    return await this.#connection.call("turn.begin", params);
  }
}
