/** Matrix, as the client-server API's JSON. */

import { fields, text } from "../json.js";
import type { Adapter, Where } from "./adapter.js";

export const matrix: Adapter<Where["matrix"]> = {
  readTrigger(given) {
    const event = fields(given);
    const room = text(event.room_id);
    const id = text(event.event_id);
    if (!room || !id || !event.content) {
      throw new TypeError("this is no Matrix message; pass its JSON, with `room_id` added");
    }
    const content = fields(event.content);
    const relation = fields(content["m.relates_to"]);
    return {
      event,
      path: relation.rel_type === "m.thread" ? `${room}/${relation.event_id}` : room,
      id,
      authorId: text(event.sender) ?? "",
      text: text(content.body) ?? "",
      // An edit is an event of its own, which does not say what thread it is in.
      kind: relation.rel_type === "m.replace" ? "notice" : "new",
    };
  },

  readPost(sent) {
    const id = text(fields(sent).event_id);
    return id ? { id } : undefined;
  },

  readHint(given) {
    const event = fields(given);
    return event.room_id ? event : undefined;
  },

  where(path) {
    const slash = path.indexOf("/");
    return slash < 0 ? {} : { "m.relates_to": { rel_type: "m.thread", event_id: path.slice(slash + 1) } };
  },
};
