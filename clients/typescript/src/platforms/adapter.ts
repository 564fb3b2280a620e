/** What the client must know of a platform. */

import { type Fields, text } from "../json.js";

/** As much of the message that woke the bot as a turn needs while the daemon is away. */
export interface Trigger {
  event: Fields;
  /** Its thread's name without the platform. */
  path: string;
  id: string;
  authorId: string;
  text: string;
  /** A notice, such as that of a deletion, has no message to answer. A missed mention has no event. */
  kind: "new" | "edit" | "notice" | "action" | "missed";
}

/** A click, a command or a reaction. Only the daemon can give it an id. */
export function actionTrigger(event: Fields, path: string, author: unknown, said: string): Trigger {
  return { event, path, id: "", authorId: text(author) ?? "", text: said, kind: "action" };
}

/** A message that the bot posted. A bare id tells neither its thread nor its text. */
export interface Post {
  id: string;
  path?: string;
  text?: string;
}

/** For each platform, the fields that send a post to a thread. */
export interface Where {
  slack: { channel: string; thread_ts?: string };
  /** A thread is a channel of its own, so `message.channel.send` needs nothing more. */
  discord: Record<never, never>;
  /** These are fields of the new event's content. */
  matrix: { "m.relates_to"?: { rel_type: "m.thread"; event_id: string } };
}

export interface Adapter<W> {
  /** Throws if the event is neither about a message nor an action with a place. */
  readTrigger(event: unknown): Trigger;
  /** Takes what the platform's library returned for a post. */
  readPost(sent: unknown): Post | undefined;
  /** The event as events.push takes it, or nothing if it says nothing about a thread. */
  readForPush(event: unknown): Fields | undefined;
  /** The id that the platform's library posts to. */
  channelOf(path: string): string;
  /** The fields that send an offline turn's post to this thread. */
  where(path: string): W;
  /** The fields that open a thread under this message. */
  threadUnder(messageId: string): Fields;
}
