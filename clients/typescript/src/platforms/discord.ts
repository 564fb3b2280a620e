/** Discord, as discord.js or the gateway hands it over. */

import { type Fields, fields, text } from "../json.js";
import type { Adapter, Where } from "./adapter.js";
import { rawUser, readAction } from "./discord-actions.js";

const PUSHED_DISPATCHES = new Set<unknown>([
  "MESSAGE_CREATE",
  "MESSAGE_UPDATE",
  "MESSAGE_DELETE",
  "MESSAGE_DELETE_BULK",
  "THREAD_CREATE",
  "THREAD_UPDATE",
  "THREAD_DELETE",
]);

interface User {
  id: string;
  username: string;
  globalName: string | null;
  bot: boolean;
}

/** As much of discord.js's Message as is read here. */
interface Message {
  id: string;
  channelId: string;
  type: number;
  author: User;
  content: string;
  createdAt: Date;
  editedAt: Date | null;
  webhookId: string | null;
  reference: { messageId?: string } | null;
  mentions: { users: Map<string, User> };
  attachments: Map<string, { id: string; name: string; size: number; url: string; contentType: string | null }>;
  embeds: unknown[];
}

/** A partial message has no author. */
function isMessage(given: unknown): given is Message {
  const { channelId, author, attachments } = fields(given);
  return typeof channelId === "string" && Boolean(author) && attachments instanceof Map;
}

/** discord.js does not keep the gateway's JSON, so this puts it together again. */
function rawMessage(message: Message): Fields {
  const repliesTo = message.reference?.messageId;
  return {
    id: message.id,
    channel_id: message.channelId,
    type: message.type,
    author: rawUser(message.author),
    content: message.content,
    timestamp: message.createdAt.toISOString(),
    edited_timestamp: message.editedAt?.toISOString() ?? null,
    webhook_id: message.webhookId ?? undefined,
    message_reference: repliesTo && { message_id: repliesTo },
    mentions: [...message.mentions.users.values()].map(rawUser),
    attachments: [...message.attachments.values()].map(({ id, name, size, url, contentType }) => ({
      id,
      filename: name,
      size,
      url,
      content_type: contentType,
    })),
    embeds: message.embeds,
  };
}

/** Any event in the gateway's form. One that is not understood has no `t`. */
function dispatchOf(given: unknown): Fields {
  if (isMessage(given)) return { t: given.editedAt ? "MESSAGE_UPDATE" : "MESSAGE_CREATE", d: rawMessage(given) };
  const raw = fields(given);
  return raw.author && raw.channel_id ? { t: "MESSAGE_CREATE", d: raw } : raw;
}

export const discord: Adapter<Where["discord"]> = {
  readTrigger(given) {
    const action = readAction(given);
    if (action) return action;
    const { t, d } = dispatchOf(given);
    const message = fields(d);
    const id = text(message.id);
    const path = text(message.channel_id);
    const authorId = text(fields(message.author).id);
    if ((t !== "MESSAGE_CREATE" && t !== "MESSAGE_UPDATE") || !id || !path || !authorId) {
      throw new TypeError(
        "this is no Discord message or action; pass a Message, the interaction of a click or a command, " +
          "[reaction, user], or the dispatch of one of them",
      );
    }
    const kind = t === "MESSAGE_CREATE" ? "new" : "edit";
    return { event: message, path, id, authorId, text: text(message.content) ?? "", kind };
  },

  readPost(sent) {
    const message = fields(sent);
    const id = text(message.id);
    const path = text(message.channelId) ?? text(message.channel_id);
    return id && path ? { id, path, text: text(message.content) } : undefined;
  },

  readForPush(given) {
    const { t, d } = dispatchOf(given);
    return PUSHED_DISPATCHES.has(t) ? { t, d } : undefined;
  },

  channelOf: (path) => path,

  where: () => ({}),

  threadUnder() {
    throw new TypeError("inThread is for Slack and Matrix; on Discord, post in a thread you create");
  },
};
