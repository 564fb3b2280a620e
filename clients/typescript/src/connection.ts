/** One method call over HTTP. */

import { setTimeout as sleep } from "node:timers/promises";
import { type Address, type Daemons, ListedDaemons, type Setback } from "./daemons.js";
import { ThreadmendError, Unavailable } from "./errors.js";
import { fields, isFields, parse, stringify } from "./json.js";
import type { Logger } from "./logger.js";
import type { Method, Result } from "./methods.js";
import { Outage } from "./outage.js";
import { OwnDaemon } from "./own-daemon.js";
import { isRepeatable } from "./repeats.js";

const DEFAULT_TIMEOUT_MS = 10_000;
/** The daemon's own default for the calls that may read a thread to its end. */
const LONG_DEADLINE_MS = 120_000;
const SHORT_DEADLINES_MS: Partial<Record<Method, number>> = {
  "turn.begin": 3000,
  "turn.record": 0,
  "turn.commit": 0,
  "turn.claim": 0,
  "turn.recall": 0,
  "summary.begin": 0,
  "summary.commit": 0,
  "events.push": 0,
};
/** The daemon waits for a person who goes on typing for at most this many times `settleMs`. */
const MAX_SETTLES = 5;
/** Between two tries of a call: short beside a restart, and long enough to make no hot loop. */
export const REPEAT_PAUSE_MS = 50;
const UNAUTHORIZED = 401;
const TOO_LARGE = 413;
/** After one of these, no daemon has seen the call. */
const NEVER_CONNECTED = ["ECONNREFUSED", "EHOSTUNREACH", "ENOTFOUND", "EAI_AGAIN", "UND_ERR_CONNECT_TIMEOUT"];

/** What one try gave. */
type Outcome = { result: unknown } | { error: ThreadmendError; setback?: Setback; noDaemonAnswered?: boolean };

export interface ConnectionOptions {
  /**
   * One daemon or a list of them: `$THREADMEND_URL` by default. With neither a URL nor a token, the client uses the
   * daemon that holds the data folder, and starts one if there is none.
   */
  url?: string | readonly string[];
  /** `$THREADMEND_TOKEN` by default. */
  token?: string;
  /** How long the daemon may take beyond a call's own deadline, or to restart: 10 seconds by default. */
  timeoutMs?: number;
}

export class Connection {
  readonly outage: Outage;
  readonly timeoutMs: number;
  readonly #daemons: Daemons;

  constructor({ url, token, timeoutMs = DEFAULT_TIMEOUT_MS }: ConnectionOptions, log: Logger) {
    const urls = url?.length ? url : process.env.THREADMEND_URL;
    const secret = token || process.env.THREADMEND_TOKEN;
    this.#daemons = urls || secret ? new ListedDaemons(urls, secret) : new OwnDaemon(log);
    this.timeoutMs = timeoutMs;
    this.outage = new Outage(timeoutMs);
  }

  async call<M extends Method>(method: M, params: object, timeoutMs?: number): Promise<Result<M>> {
    const body = stringify(params);
    for (let tries = 1; ; tries++) {
      const address = await this.#findDaemon();
      const outcome = await this.#try(address, method, body, timeoutMs ?? this.limitMs(method, params));
      if ("result" in outcome) return outcome.result as Result<M>;
      const { error, setback, noDaemonAnswered } = outcome;
      const mayDoBetter = setback && this.#daemons.moveOn(address, setback);
      const isSafe = setback === "refused" || setback === "unauthorized" || isRepeatable(method, fields(params));
      if (mayDoBetter && isSafe && tries < this.#daemons.mostTries) continue;
      const timedOut = setback === "late";
      // A push's timeout is so short that it does not prove an outage: the daemon may be busy.
      if (noDaemonAnswered && !(timedOut && method === "events.push")) this.outage.noteFailure({ timedOut });
      throw error;
    }
  }

  limitMs(method: Method, params: object): number {
    return longestWaitMs(method, params) + this.timeoutMs;
  }

  /** Repeats a call for as long as the daemon may only be restarting. */
  async throughRestart<T>(call: () => Promise<T>): Promise<T> {
    // The end is set once, because any other call that succeeds resets `msLeft`.
    let end: number | undefined;
    while (true) {
      try {
        return await call();
      } catch (error) {
        end ??= performance.now() + this.outage.msLeft;
        if (!wasCutOff(error) || performance.now() >= end) throw error;
      }
      await sleep(REPEAT_PAUSE_MS);
    }
  }

  async #findDaemon(): Promise<Address> {
    try {
      return await this.#daemons.find();
    } catch (error) {
      this.outage.noteFailure({ timedOut: false });
      throw error;
    }
  }

  async #try(address: Address, method: Method, body: string, timeoutMs: number): Promise<Outcome> {
    let response: Response;
    let text: string;
    try {
      response = await fetch(`${address.url}/v1/${method}`, {
        method: "POST",
        headers: { authorization: `Bearer ${address.token}`, "content-type": "application/json" },
        body,
        redirect: "manual",
        signal: AbortSignal.timeout(timeoutMs),
      });
      text = await response.text();
    } catch (cause) {
      // Node's own message is only "fetch failed".
      const error = this.#unreachable(address, String(fields(cause).cause ?? cause), { cause });
      return { error, setback: setbackOf(cause), noDaemonAnswered: true };
    }
    return this.#read(address, response, parse(text));
  }

  #read(address: Address, response: Response, body: unknown): Outcome {
    if (response.ok && isFields(body)) {
      this.outage.noteAnswer();
      return { result: body };
    }
    const { code, message } = fields(fields(body).error);
    if (typeof code === "string" && typeof message === "string") {
      this.outage.noteAnswer();
      if (response.status >= 500) return { error: new Unavailable(code, message), setback: "failed inside" };
      const setback = response.status === UNAUTHORIZED ? "unauthorized" : undefined;
      return { error: new ThreadmendError(code, message), setback };
    }
    if (response.status === TOO_LARGE) {
      return { error: new ThreadmendError("too_large", "a proxy refused the call's size; send less") };
    }
    // A proxy in front of a stopped daemon answers like this.
    const error = this.#unreachable(address, `HTTP ${response.status} from another server`);
    return { error, setback: "cut", noDaemonAnswered: true };
  }

  #unreachable({ url }: Address, why: string, options?: ErrorOptions): Unavailable {
    const message = `threadmend did not answer at ${url} (${why}); ${this.#daemons.cure}`;
    return new Unavailable("unavailable", message, options);
  }
}

function setbackOf(failedFetch: unknown): Setback {
  const { name, cause } = fields(failedFetch);
  if (name === "TimeoutError") return "late";
  return NEVER_CONNECTED.includes(String(fields(cause).code)) ? "refused" : "cut";
}

/** Whether the way to the daemon broke. Otherwise the daemon itself failed, or was too slow. */
function wasCutOff(error: unknown): boolean {
  return error instanceof Unavailable && error.code === "unavailable" && fields(error.cause).name !== "TimeoutError";
}

function longestWaitMs(method: Method, params: object): number {
  const deadlineMs = Number(fields(params).deadlineMs) || (SHORT_DEADLINES_MS[method] ?? LONG_DEADLINE_MS);
  const settlingMs = MAX_SETTLES * (Number(fields(params).settleMs) || 0);
  // The wait for a claim and the read after it each have the whole deadline.
  return settlingMs + (fields(params).claimMs ? 2 * deadlineMs : deadlineMs);
}
