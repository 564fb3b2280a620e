// What a bot does with the daemon.

import { BOT } from "./slack.js";

/**
 * Begins a turn. The result's `answer` posts an answer, commits it after the `steps` and gives its id.
 * Its `commit` commits no answer, and its `record` stores the turn's first steps.
 */
export async function begin(site, { thread, reply }, params = {}) {
  const { batchId } = await site.call("turn.begin", { thread, ...params });
  const batch = { thread, sessionKey: params.sessionKey, format: params.format, batchId };
  const commit = (more) => site.call("turn.commit", { ...batch, ...more });
  const record = (turns) => site.call("turn.record", { ...batch, index: 0, turns });
  const answer = async (content, { steps = [], share, post } = {}) => {
    const messageId = await reply(BOT, content, post);
    await commit({ turns: [...steps, { role: "assistant", content, messageId }], share });
    return messageId;
  };
  return { commit, record, answer };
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
