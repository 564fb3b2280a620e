import { Backlog } from "./backlog.js";
import { beginForEvent } from "./begin.js";
import { Connection, type ConnectionOptions } from "./connection.js";
import { EventQueue, PUSH_TIMEOUT_MS } from "./event-queue.js";
import { copy } from "./json.js";
import { consoleLogger, type Logger, warningOnce } from "./logger.js";
import { postTurn } from "./messages.js";
import type { Method, Params, Result } from "./methods.js";
import { type MissedOptions, type MissedTurn, missedTurns } from "./missed.js";
import { type TurnOptions, turnRequest } from "./options.js";
import { Outbox } from "./outbox.js";
import { adapterFor, type Platform, readPost, textOf, threadName } from "./platforms/index.js";
import { runTurn } from "./running-turn.js";
import type { Services } from "./services.js";
import { Summaries, type Summarize } from "./summaries.js";
import { type Answer, checkAnswer } from "./turn.js";

export interface ClientOptions extends ConnectionOptions {
  /** Gets the warnings and errors, such as of outages and lost claims. The console by default. */
  logger?: Logger;
  /** Gives the model's text for a prompt. With it, conversations have a summary in the place of what is cut. */
  summarize?: Summarize;
  /** What that prompt starts with: `SUMMARY_INSTRUCTION` by default. */
  summaryInstruction?: string;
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
  readonly #services: Services;

  constructor(options: ClientOptions = {}) {
    const log = options.logger ?? consoleLogger;
    const connection = new Connection(options, log);
    const outbox = new Outbox(connection.outage, log);
    const summaries =
      options.summarize && new Summaries(connection, log, options.summarize, options.summaryInstruction);
    this.#services = {
      connection,
      log,
      outbox,
      summaries,
      events: new EventQueue(connection, log),
      warnOnce: warningOnce(log),
    };
  }

  /** Calls any of the daemon's methods. */
  call<M extends Method>(method: M, params: Params<M>): Promise<Result<M>> {
    return this.#services.connection.call(method, params);
  }

  /**
   * Claims the event's message or action, runs `answer`, and marks it as answered. `answer` is not run if it is
   * answered, if a replica is answering it, or if the event is only a notice.
   */
  async turn<P extends Platform, T>(
    platform: P,
    event: unknown,
    options: TurnOptions,
    answer: Answer<P, T>,
  ): Promise<T | undefined> {
    checkAnswer(answer);
    const request = turnRequest(platform, adapterFor(platform).readTrigger(event), options);
    if (request.trigger.kind === "notice") return undefined;
    const result = await beginForEvent(request, this.#services);
    // An offline turn skips an edit: only the daemon knows whether that message was answered.
    const mustSkip = result ? result.claim !== "granted" : request.trigger.kind === "edit";
    return mustSkip ? undefined : await runTurn(request, result, this.#services, answer);
  }

  /**
   * One turn for each asker and conversation whose mentions no turn has answered. It ends once the daemon has checked
   * all that it can.
   */
  missedTurns<P extends Platform = Platform>(options: MissedOptions<P> = {}): AsyncGenerator<MissedTurn<P>, void> {
    return missedTurns(options, this.#services);
  }

  /** Records a post made outside a turn, from what the library returned for it. */
  async recordPost(platform: Platform, sent: unknown, text?: string, options: PostOptions = {}): Promise<void> {
    const post = readPost(platform, sent);
    const thread = options.thread ?? (post.path && threadName(platform, options.account, post.path));
    if (!thread) throw new TypeError(`the post ${post.id} does not say where it is; pass the thread option`);
    const posts = [postTurn(post.id, textOf(post, text))];
    const idempotencyKey = crypto.randomUUID();
    const commit = { thread, sessionKey: options.sessionKey, idempotencyKey, turns: posts, posts, seen: [] };
    const { connection, outbox } = this.#services;
    await outbox.send(new Backlog(connection, thread), commit);
  }

  /** Queues an event for the daemon. It returns at once, and a failure is only logged. */
  passOn(platform: Platform, event: unknown, { account }: { account?: string } = {}): void {
    const { events } = this.#services;
    try {
      const pushable = adapterFor(platform).readForPush(event);
      if (pushable) events.put({ platform, account, event: copy(pushable) });
    } catch (error) {
      // Never throw: this runs before the bot's own listeners, which must still get the event.
      events.noteLoss(error);
    }
  }

  /** Passes Bolt's events on: `app.use(tm.boltMiddleware)`. */
  readonly boltMiddleware = ({ body, next }: { body: unknown; next(): Promise<void> }): Promise<void> => {
    this.passOn("slack", body);
    return next();
  };

  /** Like `passOn`, but waits up to a second, and says whether the thread is followed. */
  async push(platform: Platform, event: unknown, { account }: { account?: string } = {}): Promise<boolean> {
    const { connection, log } = this.#services;
    const pushable = adapterFor(platform).readForPush(event);
    if (!pushable) return false;
    try {
      return (await connection.call("events.push", { platform, account, event: pushable }, PUSH_TIMEOUT_MS)).accepted;
    } catch (error) {
      log.warn(`an event was not passed on: ${error}`);
      return false;
    }
  }

  /** Sends the writes that wait for the daemon, and says whether none is left. */
  flush(waitMs = 0): Promise<boolean> {
    return this.#services.outbox.flush(waitMs);
  }

  /**
   * Sends the writes that wait, and gives them up if the daemon stays away for `timeoutMs`. The same happens to them
   * when the program ends by itself.
   */
  async close(): Promise<void> {
    const { connection, events, outbox, summaries } = this.#services;
    await events.close();
    await outbox.close();
    await summaries?.wait(connection.timeoutMs);
  }
}
