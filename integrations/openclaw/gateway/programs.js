// Runs programs in the scratch home, with none of the caller's tokens or settings.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { appendFileSync } from "node:fs";
import { join } from "node:path";
import { until } from "./loopback.js";

export const HOME = process.env.GATEWAY_HOME;
if (!HOME) throw new Error("start this with gateway/run");

export const BIN = join(HOME, "bin");

/** The environment of every program. */
export const ENV = {
  HOME,
  PATH: `${BIN}:${process.env.PATH}`,
  NO_COLOR: "1",
  DO_NOT_TRACK: "1",
  OPENCLAW_DISABLE_BONJOUR: "1",
  OPENCLAW_NO_AUTO_UPDATE: "1",
  OPENCLAW_NO_RESPAWN: "1",
};

function launch([command, ...args], options) {
  const child = spawn(command, args, { cwd: HOME, stdio: ["ignore", "pipe", "pipe"], ...options });
  const program = { child, output: "", exited: once(child, "exit") };
  for (const stream of [child.stdout, child.stderr]) {
    stream.on("data", (data) => {
      program.output += data;
      appendFileSync(join(HOME, `${command}.log`), data);
    });
  }
  return program;
}

/** Runs a command to its end and gives its output, or throws if it fails. */
export async function run(argv, cwd = HOME) {
  const program = launch(argv, { env: ENV, cwd, timeout: 600_000, killSignal: "SIGKILL" });
  const [status] = await once(program.child, "close");
  if (status !== 0) throw new Error(`${argv.join(" ")} ended with ${status}:\n${program.output}`);
  return program.output;
}

/** Starts a server and waits until it answers at `url` + /readyz. */
export async function start(argv, url, env) {
  const program = launch(argv, { env: { ...ENV, ...env } });
  const { child } = program;

  async function stop(signal = "SIGTERM") {
    child.kill(signal);
    const impatience = setTimeout(() => child.kill("SIGKILL"), 30_000);
    await program.exited;
    clearTimeout(impatience);
  }

  try {
    await until(`${argv[0]} to be ready`, async () => {
      if ((child.exitCode ?? child.signalCode) !== null) throw new Error(`${argv[0]} ended:\n${program.output}`);
      const response = await fetch(`${url}/readyz`, { signal: AbortSignal.timeout(5000) }).catch(() => undefined);
      return response?.ok;
    });
  } catch (error) {
    await stop("SIGKILL");
    throw error;
  }
  return { url, stop, signal: (name) => child.kill(name), output: () => program.output };
}
