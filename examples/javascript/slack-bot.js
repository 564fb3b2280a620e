// A Slack bot on Bolt and the AI SDK. It answers mentions and DMs, and stores nothing.
import { App } from "@slack/bolt";
import { Threadmend } from "threadmend";
import { askModel } from "./model.js";

const app = new App({ token: process.env.SLACK_BOT_TOKEN, appToken: process.env.SLACK_APP_TOKEN, socketMode: true });
const tm = new Threadmend();

/** @param {import("threadmend").Turn<"slack">} turn */
async function reply(turn) {
  const { text, steps } = await askModel(turn.conversation);
  await turn.add(...steps);
  await turn.posted(await app.client.chat.postMessage({ text, ...turn.where }), text);
}

/** @param {import("@slack/bolt").SlackEventMiddlewareArgs<"app_mention" | "message">} args */
async function onMessage({ event }) {
  if ("bot_id" in event) return; // Two bots would answer each other for ever.
  await tm.turn("slack", event, { format: "ai-sdk", leadIn: 20 }, reply);
}

/** Answers what was asked while the bot was down. */
async function catchUp() {
  for await (const missed of tm.missedTurns({ platform: "slack", format: "ai-sdk", leadIn: 20 })) {
    await missed.turn(reply).catch(console.error);
  }
}

app.use(tm.boltMiddleware);
app.event("app_mention", onMessage);
app.message(async (args) => {
  // Edits and deletions arrive as messages too, with subtypes of their own.
  const { channel_type, subtype } = args.event;
  if (channel_type === "im" && (subtype === undefined || subtype === "file_share")) await onMessage(args);
});
// It listens before it catches up, so that no mention falls between the two.
await app.start();
await catchUp().catch(console.error);
