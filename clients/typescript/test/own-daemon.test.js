/** With no URL and no token, the client finds the data folder's daemon or starts one. */

import assert from "node:assert/strict";
import { execFile } from "node:child_process";
import { existsSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { Threadmend, Unavailable } from "threadmend";
import { AI_SDK, botWords, eventually, FOLLOW_UP, QUESTION, scene } from "./scene.js";

const run = promisify(execFile);
const PACKAGE = new URL("../dist/index.js", import.meta.url);
const BOT = `import { Threadmend } from "${PACKAGE}"; await new Threadmend().call("sessions.list", {});`;

async function ownFolder(t) {
  const { replay, say, logged, settings } = await scene(t);
  const home = mkdtempSync(join(tmpdir(), "threadmend-test-"));
  const [config, data] = [join(home, "config.toml"), join(home, "data")];
  writeFileSync(config, `openclaw_dir = ""\nserver.listen = "127.0.0.1:0"\nslack = [{ base_url = "${replay.url}" }]`);
  const { PATH, THREADMEND_BIN } = process.env;
  const env = {
    PATH,
    THREADMEND_BIN,
    THREADMEND_CONFIG: config,
    THREADMEND_DATA_DIR: data,
    SLACK_BOT_TOKEN: "xoxb-test",
  };

  const notice = () => JSON.parse(readFileSync(join(data, "daemon.json"), "utf8"));
  const listens = async () => {
    try {
      return (await fetch(`${notice().url}/healthz`)).ok;
    } catch {
      return false;
    }
  };
  const kill = async () => {
    if (await listens()) process.kill(notice().pid, "SIGKILL");
    await eventually(async () => !(await listens()));
  };
  t.after(async () => {
    await kill();
    rmSync(home, { recursive: true });
  });

  /** The variables are gone again once the client is made. */
  const client = (changes = {}, options = {}) => {
    const before = process.env;
    process.env = { ...env, ...changes };
    try {
      return new Threadmend({ logger: settings.logger, ...options });
    } finally {
      process.env = before;
    }
  };
  const node = (name, ...flags) => {
    writeFileSync(join(home, name), BOT);
    return run(process.execPath, [...flags, name], { env, cwd: home });
  };
  return { config, data, say, logged, notice, listens, kill, client, node };
}

test("it starts one, and starts it again in the same folder", async (t) => {
  const { client, kill, say } = await ownFolder(t);
  const tm = client();
  await tm.turn("slack", QUESTION, AI_SDK, async (turn) => turn.posted(await say(turn, "97 percent.")));
  await kill();

  const listings = await Promise.all([1, 2, 3].map(() => tm.call("sessions.list", {})));
  assert.deepEqual(new Set(listings.map((listing) => listing.total)), new Set([1]));
  await kill();
  const conversation = await tm.turn("slack", FOLLOW_UP, AI_SDK, (turn) => turn.conversation);
  assert.match(botWords(conversation).at(-1), /97 percent/);
});

test("it starts its own when another folder's daemon has taken the port", async (t) => {
  const [ours, other] = [await ownFolder(t), await ownFolder(t)];
  const tm = ours.client();
  const { url } = ours.notice();
  await ours.kill();
  writeFileSync(other.config, readFileSync(other.config, "utf8").replace("127.0.0.1:0", new URL(url).host));
  other.client();
  assert.equal(other.notice().url, url);

  assert.equal((await tm.call("sessions.list", {})).total, 0);
  assert.notEqual(ours.notice().url, url);
});

test("bots that start at once share one, and each says where it is", async (t) => {
  const { node, data, notice, listens } = await ownFolder(t);
  const bots = await Promise.all([1, 2, 3].map((number) => node(`bot${number}.mjs`)));
  const [line, ...others] = new Set(bots.map((bot) => bot.stderr));

  assert.deepEqual([others, line.trimEnd().split("\n").length], [[], 1]);
  for (const part of [data, notice().url, "several machines", "volume"]) assert.ok(line.includes(part), part);
  assert.ok(!line.includes(readFileSync(join(data, "token"), "utf8").trim()));
  await sleep(500);
  assert.ok(await listens(), "it should wait for a bot that is only restarting");
});

test("it outlives no test run", async (t) => {
  for (const command of [["check.mjs", "--test"], ["bot.test.mjs"]]) {
    const { node, data, listens } = await ownFolder(t);
    await node(...command);
    assert.ok(existsSync(join(data, "token")));
    await eventually(async () => !(await listens()));
  }
});

test("a start that fails throws the cure", async (t) => {
  const { client, config, data } = await ownFolder(t);
  assert.throws(() => client({ SLACK_BOT_TOKEN: "" }), /set SLACK_BOT_TOKEN/);
  assert.throws(() => client({ THREADMEND_DATA_DIR: join(config, "data") }), /set THREADMEND_DATA_DIR/);
  assert.throws(() => client({ THREADMEND_BIN: config }), /correct THREADMEND_BIN/);
  assert.throws(() => client({ THREADMEND_BIN: "false" }), /install the threadmend that belongs/);
  assert.throws(() => client({ THREADMEND_BIN: "", PATH: data }), { code: "no_binary", message: /client alone/ });
});

test("a daemon that cannot start again is an outage until it can", async (t) => {
  const { client, config, kill } = await ownFolder(t);
  const tm = client({}, { timeoutMs: 300 });
  const settings = readFileSync(config);
  writeFileSync(config, "colour = 1");
  await kill();

  await assert.rejects(tm.call("sessions.list", {}), (error) => error instanceof Unavailable && /colour/.test(error));
  const wasOffline = await tm.turn("slack", QUESTION, {}, (turn) => {
    turn.abandon();
    return turn.offline;
  });
  assert.equal(wasOffline, true);

  writeFileSync(config, settings);
  await eventually(() => tm.call("sessions.list", {}).catch(() => false));
});
