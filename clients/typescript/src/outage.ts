/** Tells a restart, which is worth waiting for, from an outage that lasts. */

/** The daemon may have come back unnoticed, so a failure after so long a silence starts a new outage. */
const FORGET_AFTER_MS = 60_000;

/** Calls that failed in a row. The times are those of performance.now(). */
interface Failures {
  waitUntil: number;
  lastAt: number;
  lastTimedOut: boolean;
}

/** Shared by all calls of a client, so that they wait for the daemon together, and once. */
export class Outage {
  readonly #patienceMs: number;
  #failures: Failures | undefined;

  constructor(patienceMs: number) {
    this.#patienceMs = patienceMs;
  }

  noteAnswer(): void {
    this.#failures = undefined;
  }

  noteFailure({ timedOut }: { timedOut: boolean }): void {
    const now = performance.now();
    // A call that timed out has done all the waiting already.
    this.#failures = { waitUntil: timedOut ? now : now + this.msLeft, lastAt: now, lastTimedOut: timedOut };
  }

  /** How much longer the daemon may take to come back. */
  get msLeft(): number {
    const failures = this.#recent();
    return failures ? Math.max(failures.waitUntil - performance.now(), 0) : this.#patienceMs;
  }

  /** Calls get neither an answer nor a refusal, so that each try costs a whole timeout. */
  get isHanging(): boolean {
    return this.#recent()?.lastTimedOut ?? false;
  }

  #recent(): Failures | undefined {
    const isRecent = this.#failures && performance.now() - this.#failures.lastAt < FORGET_AFTER_MS;
    return isRecent ? this.#failures : undefined;
  }
}
