/** What stands in for the daemon's answer while it is away. */

import type { Fields } from "./json.js";
import type { TurnRequest } from "./options.js";
import type { Trigger } from "./platforms/adapter.js";
import { pathOf } from "./platforms/index.js";

const NOTICE = "The rest of this conversation could not be loaded. This is only its newest message.";

/** Keeps a text from passing for another person's message. */
function escapeMarkup(text: string): string {
  return text.replaceAll("&", "&amp;").replaceAll("<", "&lt;").replaceAll(">", "&gt;");
}

/** A user message whose content is a string is valid in all four formats. */
export function conversationFrom(trigger: Trigger): Fields[] {
  const author = escapeMarkup(trigger.authorId).replaceAll('"', "&quot;");
  const message = `<message author-id="${author}">${escapeMarkup(trigger.text)}</message>`;
  return [{ role: "user", content: `${NOTICE}\n${message}` }];
}

export function offlinePath({ thread, trigger }: TurnRequest): string {
  // Only the daemon can resolve a link, so an offline turn posts in the event's own thread.
  return thread.startsWith("https:") ? trigger.path : pathOf(thread);
}
