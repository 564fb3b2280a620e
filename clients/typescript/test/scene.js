/** The recorded Slack thread that most tests play, and ways to look at the result. */

import assert from "node:assert/strict";
import { setTimeout as sleep } from "node:timers/promises";
import { Threadmend } from "threadmend";
import { startReplay } from "threadmend/testing";
import { startRelay } from "./relay.js";

/** Each test of an outage waits this long before its turn goes offline. */
export const TIMEOUT_MS = 1000;
export const ROOT = "1770000000.000100";
export const THREAD = `slack:C0OPS:${ROOT}`;
const IN_THREAD = { type: "message", channel: "C0OPS", thread_ts: ROOT };
export const QUESTION = { ...IN_THREAD, ts: "1770000010.000100", user: "U0KOFI", text: "How full is its disk?" };
export const FOLLOW_UP = { ...IN_THREAD, ts: "1770000020.000100", user: "U0INES", text: "Are you sure?" };
export const KOFI_AGAIN = { ...IN_THREAD, ts: "1770000025.000100", user: "U0KOFI", text: "Since when?" };

const TOOL = { toolCallId: "call_1", toolName: "disk" };
export const CALL = { role: "assistant", content: [{ type: "tool-call", ...TOOL, input: { host: "db-2" } }] };
export const RESULT = {
  role: "tool",
  content: [{ type: "tool-result", ...TOOL, output: { type: "text", value: "97 percent" } }],
};
export const AI_SDK = { format: "ai-sdk" };
export const SHARED = { ...AI_SDK, share: true };

export const data = (name) => new URL(`../../testdata/${name}`, import.meta.url);

export async function play(t, name, options) {
  const replay = await startReplay(data(name), options);
  t.after(replay.close);
  return replay;
}

/** `tm` goes through the relay. `replica` goes to the daemon directly. */
export async function scene(t, recording = "slack-thread.json") {
  const replay = await play(t, recording);
  const relay = await startRelay(replay.env.THREADMEND_URL);
  const logged = [];
  const logger = { warn: (line) => logged.push(line), error: (line) => logged.push(line) };
  const settings = { url: relay.url, token: replay.env.THREADMEND_TOKEN, timeoutMs: TIMEOUT_MS, logger };
  const tm = new Threadmend(settings);
  t.after(() => {
    relay.close();
    return tm.close();
  });

  const slack = async (method, params) => {
    const response = await fetch(replay.slackUrl + method, { method: "POST", body: new URLSearchParams(params) });
    return response.json();
  };
  const say = (turn, text) => slack("chat.postMessage", { text, ...turn.where });
  return { replay, replica: replay.client, relay, settings, logged, tm, slack, say };
}

export function botWords(messages) {
  const words = ({ content }) => (typeof content === "string" ? content : content.map((part) => part.text).join(""));
  const own = messages.filter((message) => message.role === "assistant");
  return own.map(words).filter(Boolean);
}

/** The bot's words in the daemon's transcript. */
export async function recorded(client, sessionKey = THREAD) {
  return botWords((await client.call("chat.history", { sessionKey })).messages);
}

export async function transcript(client) {
  return JSON.stringify(await client.call("chat.history", { sessionKey: THREAD }));
}

export async function isAnswered(client, event) {
  return (await client.call("turn.begin", { platform: "slack", event })).triggerSeen;
}

/** Whether a turn for this event would be run now. It leaves the event unanswered. */
export async function isGranted(client, event) {
  const granted = await client.turn("slack", event, {}, (turn) => {
    turn.abandon();
    return true;
  });
  return granted === true;
}

export function nextConversation(client) {
  return client.turn("slack", FOLLOW_UP, { ...AI_SDK, waitMs: 0, deadlineMs: 1000 }, (turn) => turn.conversation);
}

export async function eventually(condition) {
  const end = performance.now() + 10_000;
  while (!(await condition())) {
    assert.ok(performance.now() < end, "it did not happen in 10 seconds");
    await sleep(10);
  }
}

/** A click on a post in the thread, as Bolt's `body`. */
export function click(on, { user = "U0INES", label = "Approve" } = {}) {
  return {
    type: "block_actions",
    user: { id: user },
    channel: { id: "C0OPS" },
    container: { message_ts: on, thread_ts: ROOT },
    actions: [{ action_ts: "1770000090.000100", text: { text: label } }],
  };
}
