// Steers the Slack of `threadmend replay --serve`, through its routes under /replay/.

import assert from "node:assert/strict";

export const BOT = "U0MENDER";
export const HOUR_MS = 3_600_000;

const PEOPLE = { [BOT]: "Mender", U0INES: "Ines", U0KOFI: "Kofi", U0MIKA: "Mika", U0OMAR: "Omar", U0ZOE: "Zoë" };
const CHANNELS = { C0OPS: "ops", C0FOOD: "food", C0LONG: "long", C0SHARED: "shared" };

/** A recording that has only names. */
export const WORKSPACE = {
  thread: "slack:C0GENERAL",
  self: [BOT, "B0MENDER"],
  names: { ...PEOPLE, ...CHANNELS },
  messages: [],
};

/** As "Copy link" gives it, without `?thread_ts=`. */
export function permalink(channel, ts) {
  return `https://acme.slack.com/archives/${channel}/p${ts.replace(".", "")}`;
}

export class Slack {
  #posts = 0;
  /** Each post's thread and author, by its `ts`. */
  #places = new Map();
  #events = new Map();

  constructor(url) {
    this.url = url;
  }

  /** Starts a thread. Its `reply` gives the new message's `ts`. */
  async thread(channel, user, text, options) {
    const root = await this.post(`slack:${channel}`, user, text, options);
    const thread = `slack:${channel}:${root}`;
    return { root, thread, link: permalink(channel, root), reply: (...post) => this.post(thread, ...post) };
  }

  /** Gives the new message's `ts`. Options other than `agoMs` are fields of Slack's message. */
  async post(thread, user, text, { agoMs = 0, ...more } = {}) {
    const ts = `${Math.floor((Date.now() - agoMs) / 1000)}.${String(++this.#posts).padStart(6, "0")}`;
    const fields = { ts, ...(user === BOT && { bot_id: "B0MENDER" }), ...more };
    const { event } = await this.#send("POST", "person", { action: "post", thread, user, text, fields });
    this.#places.set(ts, { thread, user });
    this.#events.set(ts, event);
    return ts;
  }

  /** What Slack would have sent the bot of a post. */
  eventOf(ts) {
    return this.#events.get(ts);
  }

  edit(ts, text) {
    return this.#actOn(ts, { action: "edit", text });
  }

  delete(ts) {
    return this.#actOn(ts, { action: "delete" });
  }

  /** Gives the click's event. */
  async click(ts, user, button) {
    return (await this.#actOn(ts, { action: "click", user, button })).event;
  }

  /** Gives the command's event. */
  async command(channel, user, text) {
    return (await this.#send("POST", "person", { action: "command", thread: `slack:${channel}`, user, text })).event;
  }

  /** Answers with Slack's `error` in one channel, or else everywhere. */
  refuse(error, channel) {
    const where = channel && { params: { channel } };
    return this.#send("POST", "faults", { ...where, status: 200, body: { ok: false, error } });
  }

  /** Answers reads of threads with a 429. */
  limitRate(retryAfterMs) {
    return this.#send("POST", "faults", { on: "conversations.replies", retryAfterMs });
  }

  heal() {
    return this.#send("DELETE", "faults");
  }

  #actOn(messageId, gesture) {
    return this.#send("POST", "person", { ...this.#places.get(messageId), messageId, ...gesture });
  }

  async #send(method, route, body) {
    const response = await fetch(`${this.url}/replay/${route}`, { method, body: JSON.stringify(body) });
    const result = await response.json();
    assert.equal(response.status, 200, `${route}: ${JSON.stringify(result)}`);
    return result;
  }
}
