import { setTimeout as sleep } from "node:timers/promises";
import { Connection, type ConnectionOptions, wasCutOff } from "./connection.js";
import { postTurn } from "./draft.js";
import { ThreadmendError, Unavailable } from "./errors.js";
import type { Fields } from "./json.js";
import { consoleLogger, type Logger } from "./logger.js";
import type { Method, Params, Result } from "./methods.js";
import { type TurnOptions, type TurnRequest, turnRequest } from "./options.js";
import { Outbox } from "./outbox.js";
import { adapterFor, type Platform, readPost, textOf, threadName } from "./platforms/index.js";
import { RunningTurn, type Turn } from "./turn.js";

/** The daemon does the waiting. This only keeps a tiny deadline from making a hot loop. */
const REPEAT_PAUSE_MS = 20;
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
    this.#outbox = new Outbox(this.#connection, this.#log);
  }

  /** Calls any of the daemon's methods. */
  call<M extends Method>(method: M, params: Params<M>): Promise<Result<M>> {
    return this.#connection.call(method, params);
  }

  /**
   * Claims the event's message, runs `answer`, and commits what that recorded. `answer` is not run if the message is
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
    await this.#outbox.send({ thread, sessionKey: options.sessionKey, idempotencyKey, turns: posts, posts, seen: [] });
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

  /** Sends the commits that wait for the daemon, and says whether none is left. */
  flush(waitMs = 0): Promise<boolean> {
    return this.#outbox.flush(waitMs);
  }

  /** Tries the waiting commits once more, and gives up the rest. */
  async close(): Promise<void> {
    await this.flush();
    this.#outbox.discard();
  }

  /** Gives nothing if the daemon is away. */
  async #begin(request: TurnRequest): Promise<Result<"turn.begin"> | undefined> {
    // The turns taken during an outage belong in this one's conversation.
    await this.#outbox.retry(request.thread);
    try {
      return await this.#waitForClaim(request);
    } catch (error) {
      if (!(error instanceof Unavailable)) throw error;
      this.#log.warn(`the turn in ${request.thread} has only its event: ${error.message}`);
      return undefined;
    }
  }

  async #waitForClaim({ params, waitMs, trigger }: TurnRequest): Promise<Result<"turn.begin">> {
    const end = performance.now() + waitMs;
    while (true) {
      const begun = await this.#callBegin(params);
      if (begun.claim !== "busy") return begun;
      if (performance.now() >= end) {
        const cause = `another turn held ${begun.thread} for ${waitMs} ms, so ${trigger.id} is not answered`;
        throw new ThreadmendError("busy", `${cause}; raise waitMs, or end turns sooner`);
      }
      await sleep(REPEAT_PAUSE_MS);
    }
  }

  /** Calls again for an answer that may be lost. Two in a row are an outage. */
  async #callBegin(params: Fields): Promise<Result<"turn.begin">> {
    try {
      return await this.#connection.call("turn.begin", params);
    } catch (error) {
      if (!wasCutOff(error)) throw error;
      await sleep(REPEAT_PAUSE_MS);
      return await this.#connection.call("turn.begin", params);
    }
  }
}
