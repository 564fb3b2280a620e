/** The data folder's daemon, which `threadmend attach` finds or starts. */

import { execFile, spawnSync } from "node:child_process";
import { findBinary } from "./binary.js";
import type { Address, Daemons, Setback } from "./daemons.js";
import { ThreadmendError, Unavailable } from "./errors.js";
import { fields, parse } from "./json.js";
import type { Logger } from "./logger.js";

/** Only a safety net: `threadmend attach` gives up sooner, and says why. */
const ATTACH_MS = 90_000;
/** After a failed start, calls fail at once for this long instead of each starting a process. */
const RETRY_AFTER_MS = 1000;
const TEST_VARIABLES = ["NODE_TEST_CONTEXT", "VITEST", "JEST_WORKER_ID", "MOCHA_WORKER_ID", "TAP", "PYTEST_VERSION"];
const TEST_PROGRAM = /[/_](mocha|jasmine|ava|uvu|tape)(\/|\.js$|$)|[._-](test|spec)\.[cm]?[jt]s$/;

interface Attached extends Address {
  dataDir: string;
  page: string;
  started: boolean;
}

export class OwnDaemon implements Daemons {
  /** Two tries are too few: a dying daemon may still hold the data folder at the first rejoin. */
  readonly mostTries = 3;
  readonly cure: string;
  readonly #log: Logger;
  readonly #binary = findBinary();
  readonly #args = ["attach", "--json", `--client=${process.pid}`, ...(isUnderTest() ? ["--linger=0s"] : [])];
  // A later chdir or change of the environment must not lead to another data folder.
  readonly #options = { env: { ...process.env }, cwd: process.cwd(), encoding: "utf8", timeout: ATTACH_MS } as const;
  #address: Address | undefined;
  #rejoining: Promise<Address> | undefined;

  /** Only this first start blocks, so that a bot that cannot work fails as it starts. */
  constructor(log: Logger) {
    const { stdout, stderr, error, status } = spawnSync(this.#binary, this.#args, this.#options);
    const attached = this.#read(stdout, error?.message ?? (stderr.trim() || `exit status ${status}`));
    this.#log = log;
    this.#address = attached;
    this.cure = `see daemon.log in ${attached.dataDir}`;
    log.warn(
      `its data is in ${attached.dataDir}, and its page at ${attached.page} (\`npx threadmend link\` signs in). ` +
        "Replicas on several machines need one shared daemon or store, and a container needs a volume for that folder.",
    );
  }

  find(): Address | Promise<Address> {
    if (this.#address) return this.#address;
    this.#rejoining ??= this.#rejoin();
    return this.#rejoining;
  }

  moveOn(failed: Address, setback: Setback): boolean {
    if (setback === "late" || setback === "failed inside") return false;
    if (failed === this.#address) this.#address = this.#rejoining = undefined;
    return true;
  }

  async #rejoin(): Promise<Address> {
    try {
      const [stdout, cause] = await new Promise<[string, string]>((resolve) => {
        execFile(this.#binary, [...this.#args, "--rejoin"], this.#options, (error, stdout, stderr) =>
          resolve([stdout, stderr.trim() || String(error?.message)]),
        );
      });
      const attached = this.#read(stdout, cause);
      if (attached.started) this.#log.warn(`the daemon had ended, and was started again; ${this.cure}`);
      this.#address = attached;
      return attached;
    } catch (cause) {
      setTimeout(() => {
        this.#rejoining = undefined;
      }, RETRY_AFTER_MS).unref();
      throw new Unavailable("unavailable", String(fields(cause).message), { cause });
    }
  }

  /** `cause` goes into the error if the output is neither an address nor an error. */
  #read(stdout: string | null, cause: string): Attached {
    const printed = fields(parse(stdout ?? ""));
    if (typeof printed.url === "string" && typeof printed.token === "string") return printed as unknown as Attached;
    const { code, message } = fields(printed.error);
    if (typeof code === "string") throw new ThreadmendError(code, `threadmend did not start: ${message}`);
    const cure = "install the threadmend that belongs to this client and this system";
    throw new ThreadmendError("no_binary", `\`${this.#binary} attach\` failed (${cause}); ${cure}`);
  }
}

function isUnderTest(): boolean {
  const { env, argv, execArgv } = process;
  const isNamed = env.NODE_ENV === "test" || TEST_VARIABLES.some((name) => env[name]);
  return isNamed || execArgv.includes("--test") || TEST_PROGRAM.test(argv[1] ?? "");
}
