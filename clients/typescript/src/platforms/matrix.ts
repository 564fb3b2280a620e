/** Matrix, as the client-server API's JSON. */

import { fields, text } from "../json.js";
import { type Adapter, actionTrigger, type Trigger, type Where } from "./adapter.js";

const REDACTION = "m.room.redaction";
const TYPES: unknown[] = ["m.room.message", "m.sticker", REDACTION];

/** Nothing, unless the event is about a message and says where it is. */
function messageEvent(given: unknown) {
  const event = fields(given);
  const room = text(event.room_id);
  const id = text(event.event_id);
  return room && id && TYPES.includes(event.type) ? { event, room, id } : undefined;
}

function readReaction(given: unknown): Trigger | undefined {
  const event = fields(given);
  const room = text(event.room_id);
  const key = text(fields(fields(event.content)["m.relates_to"]).key);
  return event.type === "m.reaction" && room && key ? actionTrigger(event, room, event.sender, key) : undefined;
}

function threadUnder(messageId: string): Where["matrix"] {
  return { "m.relates_to": { rel_type: "m.thread", event_id: messageId } };
}

export const matrix: Adapter<Where["matrix"]> = {
  readTrigger(given) {
    const reaction = readReaction(given);
    if (reaction) return reaction;
    const found = messageEvent(given);
    if (!found) {
      throw new TypeError(
        "this is no Matrix message or reaction; pass the JSON of an m.room.message or an m.reaction, with `room_id` added",
      );
    }
    const { event, room, id } = found;
    const content = fields(event.content);
    const relation = fields(content["m.relates_to"]);
    const root = relation.rel_type === "m.thread" ? text(relation.event_id) : undefined;
    // An edit is an event of its own, which does not say what thread it is in.
    const isChange = event.type === REDACTION || relation.rel_type === "m.replace";
    const isRedacted = Object.keys(content).length === 0;
    return {
      event,
      path: root ? `${room}/${root}` : room,
      id,
      authorId: text(event.sender) ?? "",
      text: text(content.body) ?? "",
      kind: isChange || isRedacted ? "notice" : "new",
    };
  },

  readPost(sent) {
    const id = text(fields(sent).event_id);
    return id ? { id } : undefined;
  },

  readForPush(given) {
    return messageEvent(given)?.event;
  },

  channelOf: (path) => path.split("/$")[0] ?? path,

  where(path) {
    // Either id may hold a slash, so the root is found by its sigil.
    const slash = path.indexOf("/$");
    return slash < 0 ? {} : threadUnder(path.slice(slash + 1));
  },

  threadUnder,
};
