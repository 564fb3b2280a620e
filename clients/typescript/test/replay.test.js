import assert from "node:assert/strict";
import { mkdtempSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { Unavailable } from "threadmend";
import { startReplay } from "threadmend/testing";
import { data, play, QUESTION, ROOT, scene, THREAD } from "./scene.js";

function emptyFolder(t) {
  const folder = mkdtempSync(join(tmpdir(), "threadmend-test-"));
  t.after(() => rmSync(folder, { recursive: true }));
  return folder;
}

function setEnv(t, name, value) {
  const before = process.env[name];
  process.env[name] = value;
  t.after(() => {
    if (before === undefined) delete process.env[name];
    else process.env[name] = before;
  });
}

test("until plays as far as a message, and gives its event", async (t) => {
  const replay = await play(t, "slack-thread.json", { until: QUESTION.ts });
  assert.deepEqual([replay.platform, replay.threads, replay.event.event.text], ["slack", [THREAD], QUESTION.text]);
  assert.equal((await replay.client.call("threads.sync", { thread: THREAD })).fetched, 2);
});

test("posts are shown as they stand", async (t) => {
  const { replay, slack } = await scene(t);
  const post = (text) => slack("chat.postMessage", { channel: "C0OPS", thread_ts: ROOT, text });
  const [first, second] = [await post("a"), await post("b")];
  await slack("chat.delete", { channel: "C0OPS", ts: first.ts });
  await slack("chat.update", { channel: "C0OPS", ts: second.ts, text: "c" });
  const kinds = (await replay.actions()).map((each) => each.action);
  assert.deepEqual(kinds, ["post", "post", "delete", "edit"]);
  assert.deepEqual(await replay.posts(), ["c"]);
});

test("a config file's admission applies", async (t) => {
  const config = join(emptyFolder(t), "bot.toml");
  writeFileSync(config, '[admission]\ntrusted_users = ["U0INES"]\nuntrusted = "drop"\n');
  const { client } = await play(t, "slack-thread.json", { config });
  assert.equal((await client.call("threads.sync", { thread: THREAD })).skipped.untrusted, 2);
});

test("closing stops the daemon and leaves no files", async (t) => {
  const folder = emptyFolder(t);
  setEnv(t, "TMPDIR", folder);
  const replay = await play(t, "slack-thread.json");
  assert.notDeepEqual(readdirSync(folder), []);
  await replay.close();
  assert.deepEqual(readdirSync(folder), []);
  await assert.rejects(replay.client.call("sessions.list", {}), Unavailable);
});

test("trouble is told with its cause", async (t) => {
  const replay = await play(t, "slack-thread.json");
  assert.throws(() => replay.event, /pass `until`/);
  await assert.rejects(startReplay(data("missing.json")), /start: [^{]*missing\.json/);
  setEnv(t, "THREADMEND_BIN", join(emptyFolder(t), "threadmend"));
  await assert.rejects(startReplay(data("slack-thread.json")), /correct THREADMEND_BIN/);
});
