/** Slack, as Bolt and its WebClient hand it over. */

import { type Fields, fields, text } from "../json.js";
import type { Adapter, Trigger, Where } from "./adapter.js";

const KINDS = new Map<unknown, Trigger["kind"]>([
  ["message_changed", "edit"],
  ["message_deleted", "notice"],
  ["message_replied", "notice"],
]);

/** Takes a bare event, an Events API envelope, or a Socket Mode frame around that. */
function messageEvent(given: unknown): Fields | undefined {
  const envelope = fields(given).payload ?? given;
  const event = fields(fields(envelope).event ?? envelope);
  return event.type === "message" || event.type === "app_mention" ? event : undefined;
}

/** A top-level message belongs to the whole DM, or in a channel to a thread of its own. */
function pathOf(channel: string, message: Fields, channelType?: unknown): string {
  const isDirect = channel.startsWith("D") || channelType === "im" || channelType === "mpim";
  const root = text(message.thread_ts) ?? (isDirect ? undefined : text(message.ts));
  return root ? `${channel}:${root}` : channel;
}

export const slack: Adapter<Where["slack"]> = {
  readTrigger(given) {
    const event = messageEvent(given) ?? {};
    const kind = KINDS.get(event.subtype) ?? "new";
    const message = kind === "edit" ? fields(event.message) : event;
    const channel = text(event.channel);
    const id = text(message.ts);
    if (!channel || !id) {
      throw new TypeError("this is no Slack message; pass the `event` or `body` of a message or app_mention listener");
    }
    return {
      event,
      path: pathOf(channel, message, event.channel_type),
      id,
      authorId: text(message.user) ?? text(message.bot_id) ?? "",
      text: text(message.text) ?? "",
      kind,
    };
  },

  readPost(sent) {
    const body = fields(sent);
    const id = text(body.ts);
    const channel = text(body.channel);
    const message = { ...body, ...fields(body.message) };
    return id ? { id, path: channel && pathOf(channel, message), text: text(message.text) } : undefined;
  },

  readHint(given) {
    const event = messageEvent(given);
    return event && { type: "event_callback", event };
  },

  where(path) {
    const [channel = path, root] = path.split(":");
    return root ? { channel, thread_ts: root } : { channel };
  },
};
