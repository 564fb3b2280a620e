// Turns OpenClaw's names for threads and sessions into threadmend's.

/** @import { MessageContext, Received } from "./types.js" */

/**
 * The thread that a message is in, if that thread has an OpenClaw session to itself.
 * A DM never has one here: OpenClaw names its user, not its channel.
 * @param {Received} event
 * @param {MessageContext} context
 */
export function threadOf({ threadId, sessionKey }, { channelId: platform, accountId, conversationId }) {
  if (!threadId || !sessionKey?.endsWith(`:${threadId}`)) return undefined;
  const account = accountId && accountId !== "default" ? `@${accountId}` : "";
  if (platform === "discord") return `discord${account}:${threadId}`;
  const channel = conversationId?.match(/(?:^|:)channel:([A-Z0-9]+)$/)?.[1];
  return platform === "slack" && channel ? `slack${account}:${channel}:${threadId}` : undefined;
}

/**
 * Under OpenClaw's own key, our session would hide OpenClaw's from `chat.history`.
 * @param {string} openclawKey
 */
export function sessionKeyOf(openclawKey) {
  return `openclaw:${openclawKey}`;
}
