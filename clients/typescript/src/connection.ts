/** One method call over HTTP. */

import { setTimeout as sleep } from "node:timers/promises";
import { ThreadmendError, Unavailable } from "./errors.js";
import { fields, isFields, parse, stringify } from "./json.js";
import type { Method, Result } from "./methods.js";
import { Outage } from "./outage.js";

const DEFAULT_URL = "http://127.0.0.1:7411";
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
const TOO_LARGE = 413;

export interface ConnectionOptions {
  /** `$THREADMEND_URL` by default, else http://127.0.0.1:7411. */
  url?: string;
  /** `$THREADMEND_TOKEN` by default. */
  token?: string;
  /** How long the daemon may take beyond a call's own deadline, or to restart: 10 seconds by default. */
  timeoutMs?: number;
}

export class Connection {
  readonly outage: Outage;
  readonly timeoutMs: number;
  readonly #url: string;
  readonly #token: string;

  constructor({ url, token, timeoutMs = DEFAULT_TIMEOUT_MS }: ConnectionOptions) {
    this.#url = (url || process.env.THREADMEND_URL || DEFAULT_URL).trim().replace(/\/+$/, "");
    this.#token = (token || process.env.THREADMEND_TOKEN || "").trim();
    this.timeoutMs = timeoutMs;
    this.outage = new Outage(timeoutMs);
    if (!/^https?:\/\/[^\s@?#]+$/.test(this.#url) || !URL.canParse(this.#url)) {
      throw new TypeError(`threadmend's URL must look like ${DEFAULT_URL}; correct THREADMEND_URL or the url option`);
    }
    if (!/^[ -~]+$/.test(this.#token)) {
      throw new TypeError(
        "threadmend's token is missing, or is not one line of ASCII; set THREADMEND_TOKEN to the daemon's, " +
          "which is in the file `token` of its data folder",
      );
    }
  }

  async call<M extends Method>(method: M, params: object, timeoutMs?: number): Promise<Result<M>> {
    const request: RequestInit = {
      method: "POST",
      headers: { authorization: `Bearer ${this.#token}`, "content-type": "application/json" },
      body: stringify(params),
      redirect: "manual",
      signal: AbortSignal.timeout(timeoutMs ?? this.limitMs(method, params)),
    };
    let response: Response;
    let body: string;
    try {
      response = await fetch(`${this.#url}/v1/${method}`, request);
      body = await response.text();
    } catch (cause) {
      const timedOut = fields(cause).name === "TimeoutError";
      // A push has so little time that a daemon that is merely busy can miss it.
      if (!(timedOut && method === "events.push")) this.outage.noteFailure({ timedOut });
      // Node's own message is only "fetch failed".
      throw this.#unreachable(String(fields(cause).cause ?? cause), { cause });
    }
    return this.#result(response, parse(body)) as Result<M>;
  }

  limitMs(method: Method, params: object): number {
    return longestWaitMs(method, params) + this.timeoutMs;
  }

  /** Repeats a call for as long as the daemon may only be restarting. */
  async throughRestart<T>(call: () => Promise<T>): Promise<T> {
    // Other calls that get through end the outage, but must not prolong this one's wait.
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

  #result(response: Response, body: unknown): unknown {
    if (response.ok && isFields(body)) {
      this.outage.noteAnswer();
      return body;
    }
    const { code, message } = fields(fields(body).error);
    if (typeof code === "string" && typeof message === "string") {
      this.outage.noteAnswer();
      throw response.status >= 500 ? new Unavailable(code, message) : new ThreadmendError(code, message);
    }
    if (response.status === TOO_LARGE) {
      throw new ThreadmendError("too_large", "a proxy refused the call's size; send less");
    }
    // A proxy in front of a stopped daemon answers like this.
    this.outage.noteFailure({ timedOut: false });
    throw this.#unreachable(`HTTP ${response.status} from another server`);
  }

  #unreachable(why: string, options?: ErrorOptions): Unavailable {
    const cure = "start `threadmend run`, or correct THREADMEND_URL";
    return new Unavailable("unavailable", `threadmend did not answer at ${this.#url} (${why}); ${cure}`, options);
  }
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
