/** A call failed. `code` is the daemon's error code, or `unavailable`, `busy` or `no_binary`. */
export class ThreadmendError extends Error {
  override readonly name: string = "ThreadmendError";
  readonly code: string;

  constructor(code: string, message: string, options?: ErrorOptions) {
    super(message, options);
    this.code = code;
  }
}

/** The daemon did not answer, or failed inside. The same call may work later. */
export class Unavailable extends ThreadmendError {
  override readonly name: string = "Unavailable";
}
