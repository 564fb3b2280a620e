/** The real Bolt and discord.js, against the replay server. */

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { App } from "@slack/bolt";
import { ButtonInteraction, ChatInputCommandInteraction, Client, MessageReaction } from "discord.js";
import { AI_SDK, botWords, data, play, recorded } from "./scene.js";

const DISCORD_THREAD = "discord:1470000000000000000";

test("Bolt answers a DM once, and outside any thread", async (t) => {
  const replay = await play(t, "slack-dm.json", { until: "1770000010.000100" });
  const app = new App({ token: "xoxb-test", signingSecret: "test", clientOptions: { slackApiUrl: replay.slackUrl } });
  const heard = [];
  app.event("message", ({ event, say }) =>
    replay.client.turn("slack", event, AI_SDK, async (turn) => {
      heard.push(botWords(turn.conversation));
      turn.posted(await say({ text: "Until Friday.", ...turn.where }));
    }),
  );

  const deliver = () => app.processEvent({ body: replay.event, ack: async () => {} });
  await deliver();
  await deliver();
  assert.deepEqual(heard, [["Kofi is."]]);
  const posts = (await replay.actions()).map(({ thread, text }) => [thread, text]);
  assert.deepEqual(posts, [["slack:D0INES", "Until Friday."]]);
  assert.deepEqual(await recorded(replay.client, "slack:D0INES"), ["Kofi is.", "Until Friday."]);
});

async function discordScene(t) {
  const replay = await play(t, "discord-thread.json", { until: "1470000041943040000" });
  const bot = new Client({ intents: [], rest: { api: replay.discordUrl } });
  t.after(() => bot.destroy());
  bot.rest.setToken("test");
  // The gateway would have told it of the guild.
  await bot.guilds.fetch(replay.event.d.guild_id);
  const channel = await bot.channels.fetch(replay.event.d.channel_id);
  return { replay, tm: replay.client, message: await channel.messages.fetch(replay.event.d.id) };
}

test("discord.js hands over its own objects", async (t) => {
  const { replay, tm, message } = await discordScene(t);
  await tm.turn("discord", message, AI_SDK, async (turn) => {
    assert.match(JSON.stringify(turn.conversation), /nightly build is red/);
    turn.seen(await message.channel.send({ content: "Looking...", ...turn.where }));
    turn.posted(await message.reply("The linter."));
  });
  await tm.recordPost("discord", await message.channel.send("Green again."));
  assert.deepEqual([await tm.push("discord", message), await tm.push("discord", replay.event)], [true, true]);
  await tm.call("threads.sync", { thread: DISCORD_THREAD });
  assert.deepEqual(await recorded(tm, DISCORD_THREAD), ["The linter.", "Green again."]);
});

test("the daemon reads a discord.js message as it reads the gateway's", async (t) => {
  t.mock.method(console, "warn", () => {});
  const { replay, tm, message } = await discordScene(t);
  // This thread cannot be read, so the trigger comes from the event.
  const conversationOf = (event) =>
    tm.turn("discord", event, { ...AI_SDK, thread: "discord:99" }, (turn) => {
      turn.abandon();
      return JSON.stringify(turn.conversation);
    });
  const conversation = await conversationOf(message);
  assert.equal(conversation, await conversationOf(replay.event));
  assert.match(conversation, /Mika.*Which job failed/);
});

test("the daemon reads discord.js's actions as it reads the gateway's", async (t) => {
  const { tm, message } = await discordScene(t);
  const [command, click, reaction] = JSON.parse(readFileSync(data("actions.json"), "utf8"))
    .filter((each) => each.platform === "discord")
    .map((each) => each.event.d);
  const { author } = message;
  const thumbsUp = { ...reaction, emoji: { id: null, name: "👍" } };
  const actions = [
    [command, new ChatInputCommandInteraction(message.client, command), "/build rerun job:lint"],
    [click, new ButtonInteraction(message.client, click), "Run it again"],
    [thumbsUp, [new MessageReaction(message.client, thumbsUp, message), author], "👍"],
  ];
  for (const [raw, given, text] of actions) {
    const last = await tm.turn("discord", given, AI_SDK, (turn) => JSON.stringify(turn.conversation.at(-1)));
    assert.ok(last.includes(text), last);
    await tm.turn("discord", raw, {}, assert.fail);
  }
});
