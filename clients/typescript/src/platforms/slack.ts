/** Slack, as Bolt and its WebClient hand it over. */

import { type Fields, fields, list, text } from "../json.js";
import { type Adapter, actionTrigger, type Trigger, type Where } from "./adapter.js";

const KINDS = new Map<unknown, Trigger["kind"]>([
  ["message_changed", "edit"],
  ["message_deleted", "notice"],
  ["message_replied", "notice"],
]);

/** Takes a bare event, an Events API envelope, or a Socket Mode frame around that. */
function unwrap(given: unknown): Fields {
  const envelope = fields(given).payload ?? given;
  return fields(fields(envelope).event ?? envelope);
}

function messageEvent(given: unknown): Fields | undefined {
  const event = unwrap(given);
  return event.type === "message" || event.type === "app_mention" ? event : undefined;
}

/** A top-level message belongs to the whole DM, or in a channel to a thread of its own. */
function pathOf(channel: string, message: Fields, channelType?: unknown): string {
  const isDirect = channel.startsWith("D") || channelType === "im" || channelType === "mpim";
  const root = text(message.thread_ts) ?? (isDirect ? undefined : text(message.ts));
  return root ? `${channel}:${root}` : channel;
}

function readClick(event: Fields): Trigger {
  const [container, message] = [fields(event.container), fields(event.message)];
  const channel = text(fields(event.channel).id) ?? text(container.channel_id);
  if (!channel) throw new TypeError("this click is in no conversation, as in a modal or the home tab");
  // An ephemeral message cannot be a thread's root.
  const ts = container.is_ephemeral ? undefined : (container.message_ts ?? message.ts);
  const path = pathOf(channel, { ts, thread_ts: container.thread_ts ?? message.thread_ts });
  const action = fields(list(event.actions)[0]);
  const chosen = fields(action.selected_option ?? action);
  const label = text(fields(chosen.text).text) ?? text(chosen.value) ?? "click";
  return actionTrigger(event, path, fields(event.user).id, label);
}

function readAction(event: Fields): Trigger | undefined {
  if (event.type === "block_actions") return readClick(event);
  const item = fields(event.item);
  const channel = text(event.channel_id) ?? text(item.channel);
  if (channel && event.type === "reaction_added") {
    return actionTrigger(event, pathOf(channel, item), event.user, `:${event.reaction}:`);
  }
  if (channel && text(event.command)) {
    return actionTrigger(event, channel, event.user_id, `${event.command} ${event.text ?? ""}`.trimEnd());
  }
  return undefined;
}

export const slack: Adapter<Where["slack"]> = {
  readTrigger(given) {
    const action = readAction(unwrap(given));
    if (action) return action;
    const event = messageEvent(given) ?? {};
    const kind = KINDS.get(event.subtype) ?? "new";
    const message = kind === "edit" ? fields(event.message) : event;
    const channel = text(event.channel);
    const id = text(message.ts);
    if (!channel || !id) {
      throw new TypeError(
        "this is no Slack message or action; pass the `body` of a listener for a message, a mention, a click, " +
          "a command or a reaction to a message",
      );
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

  readForPush(given) {
    const event = messageEvent(given);
    return event && { type: "event_callback", event };
  },

  channelOf: (path) => path.split(":")[0] ?? path,

  where(path) {
    const [channel = path, root] = path.split(":");
    return root ? { channel, thread_ts: root } : { channel };
  },

  threadUnder: (messageId) => ({ thread_ts: messageId }),
};
