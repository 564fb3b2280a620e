// What one hook has to tell the next about a conversation, and which conversation a run of the model is in.
import { IDS } from "./names.js";

/** @import { Arrival, Conversation, Place, RunContext } from "./types.js" */

export const MAX_CONVERSATIONS = 10_000;
export const MAX_ARRIVALS = 20;

// The map is global, because OpenClaw 2026.9 gives message hooks and prompt hooks to separate instances of a plugin.
const SLOT = Symbol.for("threadmend.conversations");
const shared = /** @type {{ [SLOT]?: Map<string, Conversation> }} */ (globalThis);
shared[SLOT] ??= new Map();

/** In the order of their newest messages, so the first is the one to forget when there are too many. */
export const conversations = shared[SLOT];

/**
 * @param {Place} place
 * @param {Arrival} arrival
 */
export function remember(place, arrival) {
  const id = [place.key, place.platform, place.account, place.person ?? place.channel, place.root].join(" ");
  const conversation = conversations.get(id) ?? { ...place, newest: arrival.id, arrivals: [] };
  conversation.newest = arrival.id;
  conversation.arrivals = [...conversation.arrivals, arrival].slice(-MAX_ARRIVALS);
  conversations.delete(id);
  conversations.set(id, conversation);
  const [quietest] = conversations.keys();
  if (conversations.size > MAX_CONVERSATIONS) conversations.delete(quietest);
}

/**
 * The conversations of one OpenClaw session, the most recently active last. By default all DMs are in one session.
 * @param {string | undefined} key
 */
export function conversationsUnder(key) {
  return [...conversations.values()].filter((conversation) => conversation.key === key);
}

/**
 * Finds the conversation that a run answers, and learns a DM's channel from the run.
 * The session's newest message does not tell which DM that is: runs wait in a queue, and others write meanwhile.
 * @param {RunContext} run
 */
export function conversationOf(run) {
  const found = conversationsUnder(run.sessionKey).findLast((place) => !place.person || answersDm(run, place));
  if (found?.person && run.chatId !== found.person) found.channel = run.chatId;
  return found;
}

/**
 * Whether this person started the run, and its answer goes to their DM. A shared session also runs for other people,
 * other platforms, heartbeats and scheduled jobs.
 * @param {RunContext} run
 * @param {Place} dm
 */
function answersDm(run, { platform, account, person, channel }) {
  // OpenClaw 2026.7 does not tell a run's account.
  const { trigger, senderId, chatId = "", accountId = account } = run;
  if (trigger !== "user" || senderId !== person || run.channel !== platform || accountId !== account) return false;
  // In 2026.9 a run that had to wait names the person in place of the channel.
  if (chatId === person) return true;
  return channel ? chatId === channel : IDS[platform].dmChannel.test(chatId);
}
