// A Slack that a test can change while the daemon runs.

import { once } from "node:events";
import { createServer } from "node:http";
import { text as bodyOf } from "node:stream/consumers";

export const BOT = "U0MENDER";
export const HOUR_MS = 3_600_000;

const capitalised = (id) => id[2] + id.slice(3).toLowerCase();

/** `U0INES` is called Ines, and `C0OPS` is #ops. */
export class Slack {
  /** Slack's error by channel, or under `*` for every request. */
  refusals = new Map();
  #messages = [];
  #posts = 0;
  #server = createServer(async (request, response) => {
    const { pathname, searchParams } = new URL(request.url, this.url);
    const params = Object.fromEntries([...searchParams, ...new URLSearchParams(await bodyOf(request))]);
    const error = this.refusals.get("*") ?? this.refusals.get(params.channel);
    const answer = error ? { error } : this.#answer(pathname.split("/").at(-1), params);
    response.writeHead(200, { "content-type": "application/json" });
    response.end(JSON.stringify({ ok: !answer.error, ...answer }));
  });

  async start() {
    await once(this.#server.listen(0, "127.0.0.1"), "listening");
    this.url = `http://127.0.0.1:${this.#server.address().port}`;
    return this;
  }

  stop() {
    this.#server.close().closeAllConnections();
  }

  /** Starts a thread. Its `reply` gives the new message's `ts`. */
  thread(channel, user, text, { agoMs = 0 } = {}) {
    const root = this.#post(channel, undefined, user, text, agoMs);
    return {
      root,
      thread: `slack:${channel}:${root}`,
      link: `https://acme.slack.com/archives/${channel}/p${root.replace(".", "")}`,
      reply: (user, text, { agoMs = 0 } = {}) => this.#post(channel, root, user, text, agoMs),
    };
  }

  edit(ts, text) {
    const message = this.#messages.find((message) => message.ts === ts);
    Object.assign(message, { text, edited: { ts: this.#nextTs(0) } });
  }

  delete(ts) {
    this.#messages = this.#messages.filter((message) => message.ts !== ts);
  }

  #nextTs(agoMs) {
    return `${Math.floor((Date.now() - agoMs) / 1000)}.${String(++this.#posts).padStart(6, "0")}`;
  }

  #post(channel, root, user, text, agoMs) {
    const ts = this.#nextTs(agoMs);
    this.#messages.push({ channel, ts, thread_ts: root, user, text, ...(user === BOT && { bot_id: "B0MENDER" }) });
    return ts;
  }

  #withCounts(root) {
    const replies = this.#messages.filter((message) => message.thread_ts === root.ts);
    if (replies.length === 0) return root;
    return { ...root, thread_ts: root.ts, reply_count: replies.length, latest_reply: replies.at(-1).ts };
  }

  #answer(method, { channel, user, ts, oldest = "0", latest = "9", inclusive }) {
    const messages = this.#messages.filter((message) => message.channel === channel);
    const isWanted = ({ ts }) =>
      (ts > oldest && ts < latest) || (["true", "1"].includes(inclusive) && [oldest, latest].includes(ts));
    if (channel && messages.length === 0) return { error: "channel_not_found" };
    switch (method) {
      case "auth.test":
        return { user: "mender", user_id: BOT, bot_id: "B0MENDER", team: "Acme", team_id: "T0ACME" };
      case "users.info":
        return { user: { id: user, name: user, profile: { display_name: capitalised(user) } } };
      case "conversations.info":
        return { channel: { id: channel, name: channel.slice(2).toLowerCase() } };
      case "conversations.history": {
        const roots = messages.filter((message) => !message.thread_ts && isWanted(message));
        return { messages: roots.map((root) => this.#withCounts(root)).toReversed() };
      }
      case "conversations.replies": {
        const root = messages.find((message) => message.ts === ts);
        const replies = messages.filter((message) => message.thread_ts === ts && isWanted(message));
        return root ? { messages: [this.#withCounts(root), ...replies] } : { error: "thread_not_found" };
      }
      default:
        return { error: "unknown_method" };
    }
  }
}
