// A Discord bot on discord.js and the AI SDK. It answers mentions and DMs, and stores nothing.
import { Client, Events, GatewayIntentBits, Partials } from "discord.js";
import { Threadmend } from "threadmend";
import { askModel } from "./model.js";

const LONGEST_POST = 2000;

const client = new Client({
  intents: [GatewayIntentBits.Guilds, GatewayIntentBits.GuildMessages, GatewayIntentBits.DirectMessages],
  partials: [Partials.Channel], // Without this, DMs do not arrive.
  allowedMentions: { parse: [] },
});
const tm = new Threadmend();

client.on(Events.MessageCreate, async (message) => {
  if (message.author.bot || message.system) return;
  if (message.inGuild() && !message.mentions.users.has(message.client.user.id)) return;
  await tm.turn("discord", message, { format: "ai-sdk" }, async (turn) => {
    const answer = await askModel(turn.conversation);
    const text = answer.text.slice(0, LONGEST_POST);
    await turn.add(...answer.steps);
    await turn.posted(await message.channel.send(text), text);
  });
});
// Without a listener, one failed turn would end the process.
client.on(Events.Error, console.error);
await client.login(process.env.DISCORD_BOT_TOKEN);
