/** Decides what a turn records, so that an answer that is added and posted is recorded once. */

import type { Fields } from "./json.js";
import { isAnswer, postTurn, textIn, withText } from "./messages.js";

/** Reformatting changes markup, links and mentions, but leaves at least this share of the words. */
const SHARE_OF_WORDS_KEPT = 0.8;

function wordsOf(text: string): string[] {
  return text.match(/[\p{L}\p{N}]+/gu) ?? text.trim().split(/\s+/);
}

/**
 * Holds the model's answer back until it is posted, and then gives it as that post. It has to wait, because a recorded
 * message cannot be given a post's id later. `add`, `post` and `takeAnswer` return the messages that are ready to be
 * recorded.
 */
export class Draft {
  #answer: Fields | undefined;
  readonly #postTexts = new Map<string, string>();

  add(messages: Fields[]): Fields[] {
    const ready: Fields[] = [];
    for (const message of messages) {
      ready.push(...this.takeAnswer());
      if (isAnswer(message)) this.#answer = message;
      else ready.push(message);
    }
    return ready;
  }

  post(messageId: string, text: string): Fields {
    this.#postTexts.set(messageId, text);
    const answer = this.#answer;
    this.dropAnswer();
    return answer ? { ...withText(answer, text), messageId } : postTurn(messageId, text);
  }

  /** Hands over the held answer, unless a post has its words, as after a stream. */
  takeAnswer(): Fields[] {
    const answer = this.#answer;
    this.dropAnswer();
    return answer && !this.#wasPosted(textIn(answer)) ? [answer] : [];
  }

  dropAnswer(): void {
    this.#answer = undefined;
  }

  get posts(): Fields[] {
    return [...this.#postTexts].map(([messageId, text]) => postTurn(messageId, text));
  }

  #wasPosted(text: string): boolean {
    const posted = new Set([...this.#postTexts.values()].flatMap(wordsOf));
    const words = wordsOf(text);
    return words.filter((word) => posted.has(word)).length >= SHARE_OF_WORDS_KEPT * words.length;
  }
}
