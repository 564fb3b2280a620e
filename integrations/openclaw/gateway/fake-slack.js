// A Slack channel and two DMs: the Web API that the gateway and the daemon share, and signed event delivery.
import { createHmac } from "node:crypto";
import { sendJson, serve } from "./loopback.js";

export const BOT_TOKEN = "xoxb-fake";
export const SIGNING_SECRET = "fake-signing-secret";
export const CHANNEL = "C0RELEASE1";
export const BOT = { user: "U0THEBOT01", bot_id: "B0THEBOT01" };
export const INES = { user: "U0INES0001" };
export const OMAR = { user: "U0OMAR0001" };

/** The channel of a person's DM with the bot. */
export const dmOf = ({ user }) => ({ [INES.user]: "D0FIRST001", [OMAR.user]: "D0SECOND01" })[user];
const isDm = (channel) => channel.startsWith("D");

const TEAM = "T0EXAMPLE1";
const NAMES = { [BOT.user]: "Claw", [INES.user]: "Ines", [OMAR.user]: "Omar" };

export async function startSlack() {
  const messages = [];
  const uploads = new Map();
  const repliesTo = (ts) => messages.filter((message) => message.thread_ts === ts && message.ts !== ts);

  /** Adds a message to a channel, or to a thread if `root` is given. Nobody hears of it without `deliver`. */
  function post(author, text, { channel, root }) {
    const ts = `${Math.floor(Date.now() / 1000)}.${String(messages.length + 1).padStart(6, "0")}`;
    const message = { type: "message", ...author, text, ts, channel };
    const parent = messages.find((other) => other.ts === root);
    if (parent) {
      Object.assign(message, { thread_ts: parent.ts, parent_user_id: parent.user });
      Object.assign(parent, { thread_ts: parent.ts, reply_count: (parent.reply_count ?? 0) + 1, latest_reply: ts });
    }
    messages.push(message);
    return message;
  }

  /** Adds a message with a PNG file. */
  function postPicture(author, text, place, { name, bytes }) {
    const id = `F0PICTURE${uploads.size}`;
    const path = `/files-pri/${TEAM}-${id}/${name}`;
    uploads.set(path, bytes);
    const file = { id, name, mimetype: "image/png", size: bytes.length, url_private: server.url + path };
    return Object.assign(post(author, text, place), { subtype: "file_share", files: [file] });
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
    "conversations.info": ({ channel: id }) => ({
      channel: isDm(id) ? { id, is_im: true } : { id, name: "release", is_channel: true, is_member: true },
    }),
    "conversations.open": ({ users }) => ({ channel: { id: dmOf({ user: users }) } }),
    "conversations.history": (params) => ({
      messages: messages
        .filter(({ channel, ts, thread_ts = ts }) => channel === params.channel && thread_ts === ts)
        .filter(within(params))
        .reverse(),
      has_more: false,
    }),
    "conversations.replies": (params) => {
      const root = messages.find(({ channel, ts }) => channel === params.channel && ts === params.ts);
      if (!root) return { ok: false, error: "thread_not_found" };
      return { messages: [root, ...repliesTo(root.ts).filter(within(params))], has_more: false };
    },
    "chat.postMessage": ({ channel, text, thread_ts }) => {
      // Slack takes a person's id for the DM with them.
      const message = post(BOT, text, { channel: dmOf({ user: channel }) ?? channel, root: thread_ts });
      return { channel: message.channel, ts: message.ts, message };
    },
  };

  const server = await serve((request, body, response) => {
    const url = new URL(request.url, "http://127.0.0.1");
    if (uploads.has(url.pathname)) {
      response.writeHead(200, { "content-type": "image/png" }).end(uploads.get(url.pathname));
      return;
    }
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
      event: { ...message, channel_type: isDm(message.channel) ? "im" : "channel", event_ts: message.ts },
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

  return { ...server, post, postPicture, deliver, messages };
}
