/** Only compiled, never run: the types must fit the real libraries, and must refuse mistakes. */

import type { App } from "@slack/bolt";
import type { Message } from "discord.js";
import type { Threadmend } from "../src/index.js";

export function fitsBolt(app: App, tm: Threadmend): void {
  app.event("app_mention", async ({ event, say, client }) => {
    await tm.turn("slack", event, { format: "ai-sdk" }, async (turn) => {
      turn.seen(await client.chat.postMessage({ text: "Thinking...", ...turn.where }));
      turn.posted(await say({ text: "Done.", ...turn.where }));
    });
  });
}

export async function catchesUpOnBolt(app: App, tm: Threadmend): Promise<void> {
  app.use(tm.boltMiddleware);
  for await (const missed of tm.missedTurns({ platform: "slack", format: "ai-sdk" })) {
    await missed.turn(async (turn) => turn.posted(await app.client.chat.postMessage({ text: "Done.", ...turn.where })));
  }
}

export async function fitsDiscordJs(message: Message<true>, tm: Threadmend): Promise<string | undefined> {
  return tm.turn("discord", message, { format: "openai" }, async (turn) => {
    return (await turn.posted(await message.channel.send({ content: "Done.", ...turn.where }))).id;
  });
}

export async function refusesMistakes(tm: Threadmend): Promise<void> {
  // @ts-expect-error: no such method
  await tm.call("chat.story", { sessionKey: "k" });
  // @ts-expect-error: sessionKey is missing
  await tm.call("chat.history", {});
  // @ts-expect-error: no such field in the result
  (await tm.call("chat.history", { sessionKey: "k" })).turns;
  // @ts-expect-error: no such format
  await tm.turn("slack", {}, { format: "claude" }, () => {});
}
