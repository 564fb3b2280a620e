// Loaded before a JavaScript example, which then runs unchanged against the fake platform.
import dns from "node:dns";

// An address needs no look-up, so this stops only what would leave loopback.
dns.lookup = (host) => {
  throw new Error(`the tests talk only to 127.0.0.1, not to ${host}`);
};

if (process.env.DISCORD_BOT_TOKEN) {
  const { DefaultRestOptions } = await import("discord.js");
  DefaultRestOptions.api = `http://${process.env.FAKE_CHAT_ADDRESS}/api`;
}
