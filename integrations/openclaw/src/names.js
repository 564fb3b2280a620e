// Turns OpenClaw's names for conversations and sessions into threadmend's.

/** @import { MessageContext, Place, Received } from "./types.js" */

/** What each platform's ids look like. OpenClaw also puts other ids in these fields, such as a slash command's. */
export const IDS = {
  slack: { message: /^\d+\.\d+$/, dmChannel: /^D[A-Z0-9]+$/ },
  discord: { message: /^\d+$/, dmChannel: /^\d+$/ },
};

/**
 * Where a message was posted, if the plugin serves that place: a DM, or a thread or channel that has an OpenClaw
 * session to itself. For a DM, `message_received` names the person and not the channel.
 * @param {Received} event
 * @param {MessageContext} context
 * @returns {Place | undefined}
 */
export function placeOf(event, { channelId: platform, accountId: account = "default", conversationId = "" }) {
  const { sessionKey: key, threadId } = event;
  const [, kind, id] = conversationId.match(/(?:^|:)(channel|user):([A-Z0-9]+)$/) ?? [];
  if (!key || !id || (platform !== "slack" && platform !== "discord")) return undefined;

  const root = platform === "slack" ? slackRootOf(event) : undefined;
  if (kind === "user") return { key, platform, account, person: id, root, isThread: Boolean(root) };

  // On Discord a thread is a channel.
  const channel = platform === "discord" ? String(threadId ?? id) : id;
  if (!key.endsWith(`:${root ?? channel.toLowerCase()}`)) return undefined;
  return { key, platform, account, channel, root, isThread: Boolean(platform === "slack" ? root : threadId) };
}

/**
 * A DM's thread shows only in `replyToId`. A top-level message can name itself in either field, and then begins a
 * thread only if OpenClaw has made a session for it.
 * @param {Received} event
 */
function slackRootOf({ threadId, replyToId, messageId, sessionKey }) {
  const root = threadId?.toString() ?? replyToId;
  return root !== messageId || sessionKey?.endsWith(`:${root}`) ? root : undefined;
}

/**
 * threadmend's names for a place, once its channel is known.
 * @param {Place} place
 */
export function namesOf({ key, platform, account, channel, root, person }) {
  if (!channel) return undefined;
  const source = account === "default" ? platform : `${platform}@${account}`;
  const thread = root ? `${source}:${channel}:${root}` : `${source}:${channel}`;
  // People's DMs can share OpenClaw's session, and must never share ours.
  return { thread, sessionKey: person ? `${sessionKeyOf(key)}:${thread}` : sessionKeyOf(key) };
}

/**
 * Our key has a prefix, because a session of ours under OpenClaw's own key would hide OpenClaw's from `chat.history`.
 * @param {string} openclawKey
 */
export function sessionKeyOf(openclawKey) {
  return `openclaw:${openclawKey}`;
}

/**
 * Whether a key of OpenClaw's belongs to one channel or thread, so that `sessionKeyOf` names our session.
 * @param {string} openclawKey
 */
export function isChannelKey(openclawKey) {
  return /^agent:[^:]+:(slack|discord):(channel|group):/.test(openclawKey);
}
