// One Slack channel: the Web API that the gateway and the daemon share, and signed event delivery.
import { createHmac } from "node:crypto";
import { sendJson, serve } from "./loopback.js";

export const BOT_TOKEN = "xoxb-fake";
export const SIGNING_SECRET = "fake-signing-secret";
export const CHANNEL = "C0RELEASE1";
export const BOT = { user: "U0THEBOT01", bot_id: "B0THEBOT01" };
export const INES = { user: "U0INES0001" };
export const OMAR = { user: "U0OMAR0001" };

const TEAM = "T0EXAMPLE1";
const NAMES = { [BOT.user]: "Claw", [INES.user]: "Ines", [OMAR.user]: "Omar" };

export async function startSlack() {
  const messages = [];
  const repliesTo = (ts) => messages.filter((message) => message.thread_ts === ts && message.ts !== ts);

  /** Adds a message to the channel. Nobody hears of it without `deliver`. */
  function post(author, text, root) {
    const ts = `${Math.floor(Date.now() / 1000)}.${String(messages.length + 1).padStart(6, "0")}`;
    const message = { type: "message", ...author, text, ts };
    const parent = messages.find((other) => other.ts === root?.ts);
    if (parent) {
      Object.assign(message, { thread_ts: parent.ts, parent_user_id: parent.user });
      Object.assign(parent, { thread_ts: parent.ts, reply_count: (parent.reply_count ?? 0) + 1, latest_reply: ts });
    }
    messages.push(message);
    return message;
  }

  function within({ oldest, latest, inclusive }) {
    const edges = ["true", "1"].includes(String(inclusive));
    return ({ ts }) =>
      (edges && (ts === oldest || ts === latest)) || ((!oldest || ts > oldest) && (!latest || ts < latest));
  }

  const methods = {
    "auth.test": () => ({ user_id: BOT.user, bot_id: BOT.bot_id, user: "claw", team_id: TEAM, team: "Example" }),
    "users.info": ({ user }) => ({
      user: { id: user, name: NAMES[user], real_name: NAMES[user], profile: { display_name: NAMES[user] } },
    }),
    "bots.info": () => ({ bot: { id: BOT.bot_id, user_id: BOT.user, name: NAMES[BOT.user] } }),
    "conversations.info": () => ({ channel: { id: CHANNEL, name: "release", is_channel: true, is_member: true } }),
    "conversations.history": (params) => ({
      messages: messages
        .filter(({ ts, thread_ts = ts }) => thread_ts === ts)
        .filter(within(params))
        .reverse(),
      has_more: false,
    }),
    "conversations.replies": (params) => {
      const root = messages.find(({ ts }) => ts === params.ts);
      if (!root) return { ok: false, error: "thread_not_found" };
      return { messages: [root, ...repliesTo(root.ts).filter(within(params))], has_more: false };
    },
    "chat.postMessage": ({ text, thread_ts }) => {
      const message = post(BOT, text, { ts: thread_ts });
      return { channel: CHANNEL, ts: message.ts, message };
    },
  };

  const server = await serve((request, body, response) => {
    const url = new URL(request.url, "http://127.0.0.1");
    const fields = body.startsWith("{") ? JSON.parse(body) : Object.fromEntries(new URLSearchParams(body));
    const method = methods[url.pathname.replace("/api/", "")];
    // Typing indicators and reactions only need to succeed.
    sendJson(response, { ok: true, ...method?.({ ...Object.fromEntries(url.searchParams), ...fields }) });
  });

  /** Sends a message to the gateway as the Events API does, and says whether it was taken. */
  async function deliver(message, gatewayUrl) {
    const now = Math.floor(Date.now() / 1000);
    const body = JSON.stringify({
      type: "event_callback",
      team_id: TEAM,
      event_id: `Ev${message.ts.replace(".", "")}`,
      event_time: now,
      event: { ...message, channel: CHANNEL, channel_type: "channel", event_ts: message.ts },
    });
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

  return { ...server, post, deliver, repliesTo };
}
