// Slack is `threadmend replay --serve`. This file posts to it, and delivers signed events, which it does not send.
import { spawn } from "node:child_process";
import { createHmac } from "node:crypto";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { devNull } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { HOME } from "./programs.js";

export const BOT_TOKEN = "xoxb-fake";
export const SIGNING_SECRET = "fake-signing-secret";
export const CHANNEL = "C0RELEASE1";
export const BOT = { user: "U0THEBOT01", bot_id: "B0THEBOT01" };
export const INES = { user: "U0INES0001" };
export const OMAR = { user: "U0OMAR0001" };

/** The channel of a person's DM with the bot. */
export const dmOf = ({ user }) => ({ [INES.user]: "D0FIRST001", [OMAR.user]: "D0SECOND01" })[user];

const EMPTY_CHANNEL = {
  threadmendRecording: 1,
  thread: `slack:${CHANNEL}`,
  self: [BOT.user, BOT.bot_id],
  names: { [BOT.user]: "Claw", [BOT.bot_id]: "Claw", [INES.user]: "Ines", [OMAR.user]: "Omar", [CHANNEL]: "release" },
  messages: [],
};

export async function startSlack() {
  const recording = join(HOME, "slack.json");
  writeFileSync(recording, JSON.stringify(EMPTY_CHANNEL));
  const args = ["replay", recording, "--serve", "--json", "--config", devNull];
  const server = spawn(process.env.THREADMEND_BIN, args, { stdio: ["ignore", "pipe", "inherit"] });
  const exited = once(server, "exit");
  const [greeting] = await once(createInterface(server.stdout), "line");
  const { url } = JSON.parse(greeting);
  let isEmpty = true;

  async function call(route, body) {
    const response = await fetch(`${url}/replay/${route}`, body && { method: "POST", body: JSON.stringify(body) });
    if (!response.ok) throw new Error(`/replay/${route}: ${await response.text()}`);
    return response.json();
  }

  /**
   * Adds a message to a channel, or to a thread if `root` is given. Nobody hears of it without `deliver`.
   * Gives its `ts`, its `thread` and its `event`.
   */
  async function post({ user, bot_id }, text, { channel, root }, pictures = []) {
    const thread = root ? `slack:${channel}:${root}` : `slack:${channel}`;
    const files = pictures.map(({ name, bytes }) => ({ name, mediaType: "image/png", data: bytes.toString("base64") }));
    // The server dates a message a second after the last. Only the first needs a date, so that the thread is recent.
    const fields = { bot_id, ts: isEmpty ? `${Math.floor(Date.now() / 1000)}.000100` : undefined };
    isEmpty = false;
    const { messageId, event } = await call("person", { thread, user, action: "post", text, files, fields });
    return { ts: messageId, thread, text, event };
  }

  return {
    url,
    post,
    gatewayPosts: async () => (await call("actions")).actions,
    close: () => server.kill() && exited,
  };
}

/** Sends a message to the gateway as the Events API does, and says whether it was taken. */
export async function deliver({ ts, event }, gatewayUrl) {
  const now = Math.floor(Date.now() / 1000);
  const body = JSON.stringify({ ...event, event_id: `Ev${ts.replace(".", "")}`, event_time: now });
  const signature = createHmac("sha256", SIGNING_SECRET).update(`v0:${now}:${body}`).digest("hex");
  const response = await fetch(`${gatewayUrl}/slack/events`, {
    method: "POST",
    headers: {
      "content-type": "application/json",
      "x-slack-request-timestamp": String(now),
      "x-slack-signature": `v0=${signature}`,
    },
    body,
  });
  return response.ok;
}
