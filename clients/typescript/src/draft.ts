/** Decides what a turn records, so that an answer stands once, however it is posted. */

import type { Fields } from "./json.js";
import { isAnswer, postTurn, textIn, withText } from "./messages.js";

/** Reformatting changes markup, links and mentions, but leaves at least this share of the words. */
const SHARE_OF_WORDS_KEPT = 0.8;

function wordsOf(text: string): string[] {
  return text.match(/[\p{L}\p{N}]+/gu) ?? text.trim().split(/\s+/);
}

/**
 * Each method gives the turns that are ready to be recorded. A recorded turn cannot be given a post's id later. So the
 * model's answer is held until it is posted, and then recorded as that post.
 */
export class Draft {
  #answer: Fields | undefined;
  readonly #texts = new Map<string, string>();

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
    this.#texts.set(messageId, text);
    const answer = this.#answer;
    this.dropAnswer();
    return answer ? { ...withText(answer, text), messageId } : postTurn(messageId, text);
  }

  /** The answer that is held, unless it was posted before it was added, as a stream is. */
  takeAnswer(): Fields[] {
    const answer = this.#answer;
    this.dropAnswer();
    return answer && !this.#wasPosted(textIn(answer)) ? [answer] : [];
  }

  dropAnswer(): void {
    this.#answer = undefined;
  }

  get posts(): Fields[] {
    return [...this.#texts].map(([messageId, text]) => postTurn(messageId, text));
  }

  #wasPosted(text: string): boolean {
    const posted = new Set([...this.#texts.values()].flatMap(wordsOf));
    const words = wordsOf(text);
    return words.filter((word) => posted.has(word)).length >= SHARE_OF_WORDS_KEPT * words.length;
  }
}
