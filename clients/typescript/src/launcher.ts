#!/usr/bin/env node
/** `npx threadmend`: runs the program, and ends as it does. */

import { spawn } from "node:child_process";
import { constants } from "node:os";
import { findBinary } from "./binary.js";

function fail(error: unknown): void {
  console.error(`threadmend: ${error instanceof Error ? error.message : error}`);
  process.exitCode = 1;
}

try {
  const program = spawn(findBinary(), process.argv.slice(2), { stdio: "inherit" });
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"] as const) process.on(signal, () => program.kill(signal));
  program.on("error", fail);
  program.on("exit", (status, signal) => {
    // A shell reports an end by a signal like this.
    process.exitCode = signal ? 128 + constants.signals[signal] : (status ?? 1);
  });
} catch (error) {
  fail(error);
}
