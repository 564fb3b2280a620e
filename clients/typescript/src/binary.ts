/** Finds the `threadmend` program. */

import { accessSync, constants, realpathSync, statSync } from "node:fs";
import { createRequire } from "node:module";
import { delimiter, resolve } from "node:path";
import { ThreadmendError } from "./errors.js";

const REMOTE_CURE = "or set THREADMEND_URL and THREADMEND_TOKEN to a daemon that runs elsewhere";

/** `$THREADMEND_BIN`, else the one that came with this package, else the one on `$PATH`. */
export function findBinary(): string {
  const system = `${process.platform}-${process.arch}`;
  if (process.platform === "win32") {
    throw new ThreadmendError(
      "no_binary",
      `the daemon does not run on ${system}; use WSL or a container, ${REMOTE_CURE}`,
    );
  }
  const named = process.env.THREADMEND_BIN;
  const found = (named ? placesOf(named) : [...packaged(system), ...placesOf("threadmend")]).find(isProgram);
  if (found) return found;
  throw new ThreadmendError(
    "no_binary",
    named
      ? `${named} is not a program that can be run; correct THREADMEND_BIN`
      : `this install has the client alone, without the optional package @threadmend/${system}; install that, ` +
          `put threadmend on PATH or in THREADMEND_BIN, ${REMOTE_CURE}`,
  );
}

function packaged(system: string): string[] {
  try {
    return [createRequire(import.meta.url).resolve(`@threadmend/${system}/threadmend`)];
  } catch {
    return [];
  }
}

function placesOf(name: string): string[] {
  if (name.includes("/")) return [resolve(name)];
  const folders = (process.env.PATH ?? "").split(delimiter).filter(Boolean);
  return folders.map((folder) => resolve(folder, name));
}

function isProgram(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    // npm puts this package's own launcher on the path, which would only start itself.
    return statSync(path).isFile() && !realpathSync(path).endsWith(".js");
  } catch {
    return false;
  }
}
