/** One answer of the bot, from the claim to the commit. */

import { Claim } from "./claim.js";
import type { Commit } from "./commit.js";
import type { Connection } from "./connection.js";
import { Draft } from "./draft.js";
import { copy } from "./json.js";
import type { Logger } from "./logger.js";
import type { Result } from "./methods.js";
import { conversationFrom, whereToPost } from "./offline.js";
import type { TurnRequest } from "./options.js";
import type { Outbox } from "./outbox.js";
import type { Where } from "./platforms/adapter.js";
import { type Platform, readPost, textOf } from "./platforms/index.js";

// biome-ignore lint/suspicious/noExplicitAny: it must fit each model library's own type, and we depend on none
type ModelMessage = any;

export interface Turn<P extends Platform = Platform> {
  /** The session up to the trigger, to pass to the model as it is. */
  readonly conversation: ModelMessage[];
  /** What the bot has not seen, for a bot that keeps its own history. */
  readonly text: string;
  /** The fields that send a post to this turn's thread. */
  readonly where: Where[P];
  readonly thread: string;
  /** The id of the message to answer. */
  readonly trigger: string;
  /** All that turn.begin gave, unless the turn is offline. */
  readonly result: Result<"turn.begin"> | undefined;
  /** The daemon is away: the conversation holds the event alone, and nothing is claimed. */
  readonly offline: boolean;
  /** At the last renewal, another turn had taken over. Do not post then. */
  readonly lost: boolean;
  /** Aborts when the claim is lost. Pass it to the model call. */
  readonly signal: AbortSignal;
  /** Up to 4 KiB of the bot's own notes on this turn, which turns.list shows. */
  readonly meta: Record<string, unknown>;

  /** Records the model's tool calls and their results, in the turn's format. */
  add(...messages: object[]): void;
  /** Records a post, from what the library returned for it or from its id. */
  posted<Sent>(sent: Sent, text?: string): Sent;
  /** Names a post that is no part of the conversation, such as "Thinking...". */
  seen<Sent>(sent: Sent): Sent;
  /** Asks the daemon now. False means that another turn has taken over. */
  renew(): Promise<boolean>;
  /** Leaves the trigger unanswered when the turn ends, as an exception would. */
  abandon(): void;
}

export interface Services {
  connection: Connection;
  outbox: Outbox;
  log: Logger;
}

export class RunningTurn<P extends Platform> implements Turn<P> {
  readonly result: Result<"turn.begin"> | undefined;
  readonly thread: string;
  readonly trigger: string;
  readonly offline: boolean;
  readonly text: string;
  readonly where: Where[P];
  readonly signal: AbortSignal;
  readonly meta: Record<string, unknown> = {};

  readonly #request: TurnRequest<P>;
  readonly #services: Services;
  readonly #conversation: ModelMessage[];
  readonly #claim: Claim | undefined;
  readonly #draft = new Draft();
  #isAbandoned = false;
  #hasEnded = false;

  constructor(request: TurnRequest<P>, result: Result<"turn.begin"> | undefined, services: Services) {
    this.result = result;
    this.thread = result?.thread ?? request.thread;
    this.trigger = request.trigger.id;
    this.offline = !result;
    this.text = result?.text ?? "";
    this.where = result ? (result.where as Where[P]) : whereToPost(request);

    this.#request = request;
    this.#services = services;
    this.#conversation = result?.conversation ?? conversationFrom(request.trigger);

    const loss = new AbortController();
    const onLost = () => loss.abort(new DOMException(`another turn has taken over in ${this.thread}`, "AbortError"));
    this.signal = loss.signal;
    this.#claim = result && new Claim(services.connection, services.log, result, request.claimMs, onLost);
  }

  get conversation(): ModelMessage[] {
    if (!this.#request.format) throw new Error("this turn has no conversation; pass a format to turn()");
    return this.#conversation;
  }

  get lost(): boolean {
    return this.signal.aborted;
  }

  add(...messages: object[]): void {
    this.#checkOpen();
    for (const message of messages) this.#draft.add(message);
  }

  posted<Sent>(sent: Sent, text?: string): Sent {
    this.#checkOpen();
    const post = readPost(this.#request.platform, sent);
    this.#draft.post(post.id, textOf(post, text));
    return sent;
  }

  seen<Sent>(sent: Sent): Sent {
    this.#checkOpen();
    this.#draft.see(readPost(this.#request.platform, sent).id);
    return sent;
  }

  async renew(): Promise<boolean> {
    await this.#claim?.renew();
    return !this.lost;
  }

  abandon(): void {
    this.#isAbandoned = true;
  }

  async end({ hasFailed }: { hasFailed: boolean }): Promise<void> {
    this.#hasEnded = true;
    await this.#claim?.stop();
    // A turn that holds the claim may choose silence. Without it, silence settles nothing.
    const isSettled = this.#draft.posts.length > 0 || !(this.offline || this.lost);
    try {
      if (isSettled && !hasFailed && !this.#isAbandoned) {
        await this.#services.outbox.send(this.#wholeCommit());
      } else {
        await this.#recordPosts();
      }
    } finally {
      // While a commit waits, the claim keeps replicas from answering again.
      if (!this.#services.outbox.holds(this.thread)) await this.#claim?.release();
    }
  }

  #checkOpen(): void {
    if (this.#hasEnded) throw new Error("this turn has ended; await its posts inside the callback");
  }

  async #recordPosts(): Promise<void> {
    if (this.#draft.posts.length === 0 && this.#draft.seen.length === 0) return;
    try {
      await this.#services.outbox.send(this.#commitOfPosts());
    } catch (error) {
      // Throwing here would hide the bot's own exception.
      this.#services.log.error(`a failed turn in ${this.thread} was not recorded whole: ${error}`);
    }
  }

  #commitOfPosts(): Commit {
    return {
      thread: this.thread,
      sessionKey: this.#request.sessionKey,
      idempotencyKey: crypto.randomUUID(),
      turns: this.#draft.throughLastPost(),
      posts: this.#draft.posts,
      seen: this.#draft.seen,
      format: this.#request.format,
      share: this.#request.share,
    };
  }

  #wholeCommit(): Commit {
    return {
      ...this.#commitOfPosts(),
      turns: this.#draft.turns,
      batchId: this.result?.batchId,
      trigger: this.trigger,
      meta: Object.keys(this.meta).length > 0 ? copy(this.meta) : undefined,
    };
  }
}
