/** Tells a restart, which is worth waiting for, from an outage that lasts. */

/** Failures this far apart count as two outages, because the daemon may have been up in between. */
const FORGET_AFTER_MS = 60_000;

/** Calls that failed in a row. The times are those of performance.now(). */
interface Failures {
  /** Until then, the daemon may only be restarting. */
  waitUntil: number;
  lastAt: number;
  lastTimedOut: boolean;
}

/** Shared by all calls of a client, so that an outage costs one `timeoutMs`, not one a call. */
export class Outage {
  readonly #restartMs: number;
  #failures: Failures | undefined;

  constructor(restartMs: number) {
    this.#restartMs = restartMs;
  }

  noteAnswer(): void {
    this.#failures = undefined;
  }

  noteFailure({ timedOut }: { timedOut: boolean }): void {
    const now = performance.now();
    // A call that timed out has waited `timeoutMs` already, so no time is left for a restart.
    this.#failures = { waitUntil: timedOut ? now : now + this.msLeft, lastAt: now, lastTimedOut: timedOut };
  }

  /** How much longer the daemon may take to come back. */
  get msLeft(): number {
    const failures = this.#recent();
    return failures ? Math.max(failures.waitUntil - performance.now(), 0) : this.#restartMs;
  }

  /** Whether the last call timed out. The next would probably cost a whole timeout too. */
  get isHanging(): boolean {
    return this.#recent()?.lastTimedOut ?? false;
  }

  #recent(): Failures | undefined {
    const isRecent = this.#failures && performance.now() - this.#failures.lastAt < FORGET_AFTER_MS;
    return isRecent ? this.#failures : undefined;
  }
}
