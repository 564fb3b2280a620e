// A Discord channel, for what Slack lacks: Markdown as it was typed, and replies.

import { sync } from "./bot.js";

const [GUILD, CHANNEL, BOT] = ["700000000000000001", "700000000000000002", "700000000000000003"];
const MIKA = { id: "700000000000000004", username: "mika", global_name: "Mika" };
const [EPOCH_MS, REPLY] = [1_420_070_400_000, 19];

/** Adds an account and syncs its one channel, whose name it gives. A post's `answers` is an earlier one's index. */
export async function addDiscord(site, posts) {
  const start = Date.now() - 60_000;
  const idOf = (index) => String(BigInt(start + index - EPOCH_MS) << 22n);
  const messages = posts.map(({ content, answers }, index) => ({
    id: idOf(index),
    channel_id: CHANNEL,
    author: MIKA,
    content,
    ...(answers === undefined ? { type: 0 } : { type: REPLY, message_reference: { message_id: idOf(answers) } }),
  }));
  const thread = `discord:${CHANNEL}`;
  const channel = { id: CHANNEL, type: 0, name: "help", guild_id: GUILD };
  const baseUrl = await site.play({ thread, self: [BOT], channel, messages });
  await site.call("accounts.put", { platform: "discord", name: "default", token: "made-up", baseUrl });
  await sync(site, { thread });
  return thread;
}
