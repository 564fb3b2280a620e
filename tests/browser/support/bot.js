// What a bot does with the daemon.

import { BOT } from "./slack.js";

/** Begins a turn. The result's `answer` posts and commits an answer, and its `commit` commits none. */
export async function begin(site, { thread, reply }, params = {}) {
  const { batchId } = await site.call("turn.begin", { thread, ...params });
  const commit = (more) => site.call("turn.commit", { thread, sessionKey: params.sessionKey, batchId, ...more });
  const answer = (content) => commit({ turns: [{ role: "assistant", content, messageId: reply(BOT, content) }] });
  return { commit, answer };
}

export function sync(site, { thread }, params = {}) {
  return site.call("threads.sync", { thread, full: true, ...params });
}

/** Records answers that were never posted. */
export function record(site, { thread }, contents, params = {}) {
  return site.call("turn.commit", {
    thread,
    turns: contents.map((content) => ({ role: "assistant", content })),
    ...params,
  });
}

export function numbered(word, count) {
  return Array.from({ length: count }, (_, index) => `${word} ${index}`);
}
