import assert from "node:assert/strict";
import { mkdtempSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test } from "node:test";
import { App } from "@slack/bolt";
import { ButtonInteraction, ChatInputCommandInteraction, Client } from "discord.js";
import { Unavailable } from "threadmend";
import { asMention, startReplay } from "threadmend/testing";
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

test("a person posts, edits and deletes", async (t) => {
  const replay = await play(t, "slack-thread.json");
  const mei = replay.person("U0MEI", { name: "Mei" });
  const shownFor = async ({ event }) => {
    const begun = await replay.client.call("turn.begin", { platform: "slack", event, format: "openai" });
    return JSON.stringify(begun.conversation);
  };
  const [advice, secret] = [await mei.post("Restart db-7."), await mei.post("The password is hunter2.")];
  assert.match(await shownFor(secret), /hunter2/);
  for (const { event } of [await mei.edit(advice.messageId, "Restart db-9."), await mei.delete(secret.messageId)]) {
    assert.ok(await replay.client.push("slack", event));
  }
  const log = { name: "disk.log", mediaType: "text/plain", data: Buffer.from("97 percent") };
  const shown = await shownFor(await mei.post("Here is the log.", [log]));
  assert.match(shown, /Mei.*db-9.*97 percent/);
  assert.doesNotMatch(shown, /db-7|hunter2/);
  assert.deepEqual(await replay.actions(), []);
});

test("what a person cannot do is refused with its cause", async (t) => {
  const kofi = (await play(t, "slack-thread.json")).person("U0KOFI");
  await assert.rejects(kofi.edit(ROOT, "Mine now."), /the edit was refused: .* only its author/);
  await assert.rejects(kofi.click(ROOT, "Approve"), /no such button/);
});

test("Bolt streams, uploads, and answers a click and a command", async (t) => {
  const replay = await play(t, "slack-thread.json");
  const app = new App({ token: "xoxb-test", signingSecret: "test", clientOptions: { slackApiUrl: replay.slackUrl } });
  const button = { type: "button", action_id: "yes", text: { type: "plain_text", text: "Yes" } };
  app.event("app_mention", async ({ event, sayStream, client }) => {
    const stream = sayStream({ buffer_size: 1 });
    await stream.append({ markdown_text: "Shall I " });
    await stream.append({ markdown_text: "fail over?" });
    await stream.stop({ blocks: [{ type: "actions", elements: [button] }] });
    const plan = { content: "1. Stop db-2", filename: "plan.txt", initial_comment: "The plan" };
    await client.filesUploadV2({ ...plan, channel_id: event.channel, thread_ts: event.thread_ts });
  });
  app.action("yes", ({ respond }) => respond("Failed over."));
  app.command("/status", ({ respond }) => respond("All is well."));
  const deliver = (body) => app.processEvent({ body, ack: async () => {} });

  const kofi = replay.person("U0KOFI");
  await deliver(asMention((await kofi.post("<@U0MENDER> what now?")).event));
  assert.deepEqual(await replay.posts(), ["Shall I fail over?", "The plan"]);
  const [question] = await replay.actions();
  await deliver((await kofi.click(question.messageId, "Yes")).event);
  await deliver((await kofi.command("/status")).event);
  assert.deepEqual(await replay.posts(), ["Failed over.", "The plan", "All is well."]);
});

test("discord.js answers a command and a click", async (t) => {
  const replay = await play(t, "discord-thread.json");
  const bot = new Client({ intents: [], rest: { api: replay.discordUrl } });
  t.after(() => bot.destroy());
  bot.rest.setToken("test");
  const mika = replay.person("700000000000000002");
  const { d: typed } = (await mika.command("/rerun job:lint")).event;
  // The gateway would have told it of both.
  await bot.guilds.fetch(typed.guild_id);
  await bot.channels.fetch(typed.channel_id);

  const command = new ChatInputCommandInteraction(bot, typed);
  await command.deferReply();
  const components = [{ type: 1, components: [{ type: 2, style: 1, label: "Yes", custom_id: "yes" }] }];
  const question = await command.editReply({ content: `Run ${command.options.getString("job")} again?`, components });
  const click = new ButtonInteraction(bot, (await mika.click(question.id, "Yes")).event.d);
  await click.update({ content: "It runs.", components: [] });
  const texts = (await replay.actions()).map((each) => each.text);
  assert.deepEqual(texts, ["Run lint again?", "It runs."]);
});
