// The real binary: its demo, and daemons whose Slack is on loopback.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Slack, WORKSPACE } from "./slack.js";

const START_MS = 60_000;
const WRITE_TOKEN = "write-token-for-the-browser-tests";
const READ_TOKEN = "read-token-for-the-browser-tests";

/** Resolves once the output matches `ready`. The environment is bare, so no real token or setting gets in. */
function start(folder, args, ready, env = {}) {
  const binary = process.env.THREADMEND_BIN;
  assert.ok(binary, "set THREADMEND_BIN to the path of a threadmend binary");
  const child = spawn(binary, args, { env: { HOME: folder, TMPDIR: folder, TZ: "UTC", ...env } });
  const stop = async () => {
    if (child.kill()) await once(child, "exit");
  };
  return new Promise((resolve, reject) => {
    let output = "";
    const timer = setTimeout(() => child.kill("SIGKILL"), START_MS);
    const fail = (why) => {
      clearTimeout(timer);
      reject(new Error(`threadmend ${args.join(" ")} did not start (${why}):\n${output}`));
    };
    child.on("error", fail).on("close", (code, signal) => fail(signal ?? `status ${code}`));
    for (const stream of [child.stdout, child.stderr]) {
      stream.setEncoding("utf8").on("data", (text) => {
        output += text;
        const found = output.match(ready);
        if (!found) return;
        clearTimeout(timer);
        resolve({ announced: found[1], stop });
      });
    }
  });
}

async function serve(folder, args) {
  const { announced, stop } = await start(folder, [...args, "--serve", "--json"], /^(\{.*\})\n/ms);
  return { ...JSON.parse(announced), stop };
}

/** Runs `launch` in a scratch folder. What it registers is stopped by `stop`, or at once if it fails. */
async function inScratch(launch) {
  const folder = await mkdtemp(join(tmpdir(), "threadmend-browser-"));
  const programs = [];
  const stop = async () => {
    for (const program of programs.toReversed()) await program.stop();
    await rm(folder, { recursive: true, force: true });
  };
  const register = (program) => {
    programs.push(program);
    return program;
  };
  try {
    return { ...(await launch(folder, register)), stop };
  } catch (error) {
    await stop();
    throw error;
  }
}

export function startDemo() {
  return inScratch(async (folder, register) => register(await serve(folder, ["demo"])));
}

/** `accounts` has the settings of each Slack account, as TOML. */
async function run(folder, register, accounts, sync = "") {
  const config = join(folder, "config.toml");
  const tables = accounts.map((account) => `[[slack]]\nrequests_per_minute = 6000\n${account}`);
  await writeFile(
    config,
    `data_dir = "data"
     openclaw_dir = "openclaw"

     [server]
     listen = "127.0.0.1:0"

     [sync]
     ${sync}

     ${tables.join("\n")}`,
  );
  const env = { SLACK_BOT_TOKEN: "xoxb-made-up", THREADMEND_TOKEN: WRITE_TOKEN, THREADMEND_READ_TOKEN: READ_TOKEN };
  const daemon = register(await start(folder, ["run", "--config", config], /web page is at (http:\S+)\s/, env));
  const url = daemon.announced;
  return { url, token: READ_TOKEN, writeToken: WRITE_TOKEN, call: (method, params) => call(url, method, params) };
}

/** Serves a recording as its platform, and gives the address. */
async function replay(folder, register, recording) {
  const recorded = join(folder, "thread.json");
  await writeFile(recorded, JSON.stringify({ threadmendRecording: 1, ...recording }));
  return register(await serve(folder, ["replay", recorded])).url;
}

/** A daemon with an empty store, whose Slack is `threadmend replay` of the recorded thread. */
export function startReplayed(recording, fileOrigins) {
  return inScratch(async (folder, register) => {
    const url = await replay(folder, register, recording);
    return run(folder, register, [`base_url = "${url}"\nfile_origins = ${JSON.stringify([url, ...fileOrigins])}`]);
  });
}

/**
 * A daemon with an empty store and two empty Slacks: `slack` for the default account, and `partner`.
 * What `fill` does with the site is done before the test, and what it gives is added to the site.
 */
export function startDaemon({ sync, fill } = {}) {
  return inScratch(async (folder, register) => {
    const play = (recording) => replay(folder, register, recording);
    const [slack, partner] = [new Slack(await play(WORKSPACE)), new Slack(await play(WORKSPACE))];
    const accounts = [`base_url = "${slack.url}"`, `name = "partner"\nbase_url = "${partner.url}"`];
    const folders = { openclaw: join(folder, "openclaw"), transcripts: join(folder, "data/agents/main/sessions") };
    const site = { ...(await run(folder, register, accounts, sync)), ...folders, slack, partner, play };
    return { ...site, ...(await fill?.(site)) };
  });
}

async function call(url, method, params) {
  const response = await fetch(`${url}v1/${method}`, {
    method: "POST",
    headers: { authorization: `Bearer ${WRITE_TOKEN}`, "content-type": "application/json" },
    body: JSON.stringify(params),
  });
  const result = await response.json();
  assert.equal(response.status, 200, `${method}: ${JSON.stringify(result)}`);
  return result;
}
