/** Which daemon gets the next call. */

const DEFAULT_URL = "http://127.0.0.1:7411";

/** Compared by identity: a daemon that was started again may have the old one's URL. */
export interface Address {
  readonly url: string;
  readonly token: string;
}

/** Why a try at a call got no result. */
export type Setback = "refused" | "unauthorized" | "cut" | "late" | "failed inside";

export interface Daemons {
  readonly mostTries: number;
  /** What an error tells the user to do when no daemon answers. */
  readonly cure: string;
  /** The address to call. It fails with Unavailable if there is none. */
  find(): Address | Promise<Address>;
  /** Takes note of a failure, and says whether another try may do better. */
  moveOn(failed: Address, setback: Setback): boolean;
}

/** The daemons that the bot's settings name. Calls stay with one of them until it fails. */
export class ListedDaemons implements Daemons {
  readonly cure = "start `threadmend run`, or correct THREADMEND_URL";
  readonly mostTries: number;
  readonly #addresses: Address[];
  #current = 0;

  constructor(urls: string | readonly string[] | undefined, token = "") {
    const listed = typeof urls === "object" ? urls : (urls || DEFAULT_URL).split(",");
    this.#addresses = listed.map((url) => ({ url: url.trim().replace(/\/+$/, ""), token: token.trim() }));
    this.mostTries = listed.length;
    if (!this.#addresses.every(({ url }) => /^https?:\/\/[^\s@?#]+$/.test(url) && URL.canParse(url))) {
      throw new TypeError(
        `threadmend's URL must look like ${DEFAULT_URL}, with commas between several; ` +
          "correct THREADMEND_URL or the url option",
      );
    }
    if (!/^[ -~]+$/.test(token.trim())) {
      throw new TypeError(
        "threadmend's token is missing, or is not one line of ASCII; set THREADMEND_TOKEN to the daemon's, " +
          "which is in the file `token` of its data folder",
      );
    }
  }

  find(): Address {
    return this.#addresses[this.#current] as Address;
  }

  moveOn(failed: Address, setback: Setback): boolean {
    if (setback === "unauthorized") return false;
    // Several calls may fail at the same daemon, and only the first may advance the list.
    if (failed === this.find()) this.#current = (this.#current + 1) % this.mostTries;
    return true;
  }
}
