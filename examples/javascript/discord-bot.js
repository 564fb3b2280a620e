// A Discord bot on discord.js and the AI SDK. It answers mentions and DMs, and stores nothing.
import { Client, Events, GatewayIntentBits, Partials } from "discord.js";
import { Threadmend } from "threadmend";
import { askModel } from "./model.js";

const LONGEST_POST = 2000;
const { Guilds, GuildMessages, DirectMessages, MessageContent } = GatewayIntentBits;

const client = new Client({
  // Without MessageContent, the events that are passed on have no text.
  intents: [Guilds, GuildMessages, DirectMessages, MessageContent],
  partials: [Partials.Channel], // Without this, DMs do not arrive.
  allowedMentions: { parse: [] },
});
const tm = new Threadmend();

/** @param {import("threadmend").Turn<"discord">} turn */
async function reply(turn) {
  const channel = await client.channels.fetch(turn.channel);
  if (!channel?.isSendable()) return;
  const answer = await askModel(turn.conversation);
  const text = answer.text.slice(0, LONGEST_POST);
  await turn.add(...answer.steps);
  await turn.posted(await channel.send(text), text);
}

client.on(Events.Raw, (packet) => tm.passOn("discord", packet));
client.on(Events.MessageCreate, async (message) => {
  if (message.author.bot || message.system) return;
  if (message.inGuild() && !message.mentions.users.has(message.client.user.id)) return;
  await tm.turn("discord", message, { format: "ai-sdk" }, reply);
});
// Answers what was asked while the bot was down, or cut off from Discord.
client.on(Events.ShardReady, async () => {
  for await (const missed of tm.missedTurns({ platform: "discord", format: "ai-sdk" })) {
    await missed.turn(reply).catch(console.error);
  }
});
// Without a listener, one failed turn would end the process.
client.on(Events.Error, console.error);
await client.login(process.env.DISCORD_BOT_TOKEN);
