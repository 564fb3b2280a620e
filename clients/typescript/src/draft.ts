/** What the bot did in a turn, collected for its commit. */

import { copy, type Fields, fields, isFields } from "./json.js";

export function postTurn(messageId: string, text: string): Fields {
  return { role: "assistant", content: text, messageId };
}

function wordsOf(content: unknown): string {
  if (!Array.isArray(content)) return typeof content === "string" ? content : "";
  const isText = (part: Fields) => part.type === "text" || part.type === "output_text";
  const parts = content.map(fields).filter(isText);
  return parts.map((part) => part.text).join("");
}

/** Whether this is the model's message that `text` was taken from, and is not posted yet. */
function isAnswer(message: Fields, text: string): boolean {
  return message.role === "assistant" && !message.messageId && wordsOf(message.content).trim() === text.trim();
}

export class Draft {
  turns: Fields[] = [];
  readonly #texts = new Map<string, string>();
  readonly #seen: string[] = [];

  add(given: unknown): void {
    if (!isFields(given)) {
      throw new TypeError("add() takes each message as an argument; for an array, write add(...array)");
    }
    // Anthropic's whole response has fields that its API refuses in a request.
    this.turns.push(copy("stop_reason" in given ? { role: given.role, content: given.content } : given));
  }

  post(messageId: string, text: string): void {
    // A post that was edited stands once, with its last text.
    this.turns = this.turns.filter((turn) => turn.messageId !== messageId);
    this.#texts.set(messageId, text);
    const last = this.turns.at(-1);
    if (last && isAnswer(last, text)) {
      this.turns.splice(-1, 1, { ...last, messageId });
    } else {
      this.turns.push(postTurn(messageId, text));
    }
  }

  see(messageId: string): void {
    this.#seen.push(messageId);
  }

  /** A placeholder that was edited into the answer is a post, so it is left out. */
  get seen(): string[] {
    return this.#seen.filter((messageId) => !this.#texts.has(messageId));
  }

  get posts(): Fields[] {
    return [...this.#texts].map(([messageId, text]) => postTurn(messageId, text));
  }

  /** What came after it may be an answer that nobody got, or a call without its result. */
  throughLastPost(): Fields[] {
    return this.turns.slice(0, this.turns.findLastIndex((turn) => turn.messageId) + 1);
  }
}
