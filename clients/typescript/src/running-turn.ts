/** One answer of the bot, from the claim to the commit. */

import { Backlog } from "./backlog.js";
import { Claim } from "./claim.js";
import type { Commit } from "./commit.js";
import { ThreadmendError, Unavailable } from "./errors.js";
import { copy, type Fields } from "./json.js";
import { readMessage } from "./messages.js";
import type { Begun, Result, Schemas } from "./methods.js";
import { conversationFrom, offlinePath } from "./offline.js";
import type { TurnRequest } from "./options.js";
import type { Where } from "./platforms/adapter.js";
import { adapterFor, type Platform, pathOf, readPost, textOf } from "./platforms/index.js";
import { FAILED, NOTHING_FOUND, recallResult, recallTool } from "./recall.js";
import { Recorder } from "./recorder.js";
import type { Services } from "./services.js";
import type { Answer, ModelMessage, Turn } from "./turn.js";

/** Runs the bot's callback, and ends the turn however that went. Without `result`, the turn is offline. */
export async function runTurn<P extends Platform, T>(
  request: TurnRequest<P>,
  result: Begun | undefined,
  services: Services,
  answer: Answer<P, T>,
): Promise<T> {
  if (result?.reason) services.log.warn(`the read of ${result.thread} is ${result.status}: ${result.reason.message}`);
  const turn = new RunningTurn(request, result, services);
  let hasFailed = true;
  try {
    const answered = await answer(turn);
    hasFailed = false;
    return answered;
  } finally {
    await turn.end({ hasFailed });
  }
}

class RunningTurn<P extends Platform> implements Turn<P> {
  result: Begun | undefined;
  triggerChange: Turn["triggerChange"];
  readonly thread: string;
  readonly channel: string;
  readonly trigger: string;
  readonly offline: boolean;
  readonly resumed: boolean;
  readonly where: Where[P];
  readonly signal: AbortSignal;
  readonly meta: Record<string, unknown> = {};

  readonly #request: TurnRequest<P>;
  readonly #services: Services;
  readonly #offlineConversation: ModelMessage[];
  readonly #claim: Claim | undefined;
  readonly #backlog: Backlog;
  readonly #recorder: Recorder;
  /** Resolves once all writes so far are done: to the error of the first that was refused, if any. */
  #writes: Promise<unknown> = Promise.resolve();
  #isAbandoned = false;
  #hasEnded = false;

  constructor(request: TurnRequest<P>, result: Begun | undefined, services: Services) {
    this.result = result;
    this.thread = result?.thread ?? request.thread;
    this.trigger = result?.trigger ?? request.trigger.id;
    this.offline = !result;
    this.resumed = result?.resumed ?? false;
    const adapter = adapterFor(request.platform);
    const path = result ? pathOf(result.thread) : offlinePath(request);
    this.channel = adapter.channelOf(path);
    this.where = { ...request.newThread, ...(result ? (result.where as Where[P]) : adapter.where(path)) };

    this.#request = request;
    this.#services = services;
    this.#offlineConversation = conversationFrom(request.trigger);
    this.#backlog = new Backlog(services.connection, this.thread, result?.batchId, (committed) => {
      if (committed.summaryDue) services.summaries?.noteDue(committed.sessionKey, request.maxChars);
    });
    this.#recorder = new Recorder(request, this.thread, { isOffline: this.offline });

    const loss = new AbortController();
    const onLost = () => loss.abort(new DOMException(`another turn has taken over in ${this.thread}`, "AbortError"));
    this.signal = loss.signal;
    this.#claim = result && new Claim(services.connection, services.log, result, request.claimMs, onLost);
  }

  get conversation(): ModelMessage[] {
    this.#needFormat("conversation");
    return this.result?.conversation ?? this.#offlineConversation;
  }

  get text(): string {
    return this.result?.text ?? "";
  }

  get pending(): Schemas["PendingCall"][] {
    return this.result?.pending ?? [];
  }

  get recallTool(): ModelMessage {
    return recallTool(this.#needFormat("recall tool"), (query) => this.#search(query));
  }

  get lost(): boolean {
    return this.signal.aborted;
  }

  add(...messages: object[]): Promise<void> {
    this.#checkOpen();
    return this.#startWriting(this.#recorder.add(messages.map(readMessage)), undefined);
  }

  posted<Sent>(sent: Sent, text?: string): Promise<Sent> {
    this.#checkOpen();
    const post = readPost(this.#request.platform, sent);
    return this.#startWriting(this.#recorder.post(post.id, textOf(post, text)), sent);
  }

  seen<Sent>(sent: Sent): Promise<Sent> {
    this.#checkOpen();
    return this.#startWriting(this.#recorder.see(readPost(this.#request.platform, sent).id), sent);
  }

  async refresh({ read }: { read?: boolean } = {}): Promise<boolean> {
    this.#checkOpen();
    if (!this.#claim) return false;
    await this.#services.events.catchUp();
    const news = await this.#askForNews(read);
    if (!news?.changed) return false;
    const begun = news as Begun;
    this.#claim.follow(begun);
    if (!this.lost) this.result = begun;
    if (news.triggerChange === "edited" || news.triggerChange === "deleted") this.triggerChange = news.triggerChange;
    // The model wrote any answer that is still held before it saw the news, so drop it.
    this.#recorder.draft.dropAnswer();
    return true;
  }

  recall(query: string, { limit }: { limit?: number } = {}): Promise<Result<"turn.recall">> {
    return this.#services.connection.call("turn.recall", { thread: this.thread, query, limit });
  }

  async recallResult(call: object): Promise<ModelMessage> {
    return await recallResult(this.#needFormat("recall tool"), call, (query) => this.#search(query));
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
    const refusal = await this.#writes;
    await this.#claim?.stop();
    // A turn that posted nothing counts as the answer only if it holds the claim.
    const mayCountAsAnswered = this.#recorder.draft.posts.length > 0 || !(this.offline || this.lost);
    try {
      if (mayCountAsAnswered && !hasFailed && !this.#isAbandoned) await this.#markAnswered();
      else await this.#leaveOpen();
    } finally {
      // Keep the claim while a write waits, so that no replica does the work again.
      if (this.#backlog.commits.length === 0) await this.#claim?.release();
    }
    // The bot may not have awaited the write that was refused.
    if (refusal && !hasFailed) throw refusal;
  }

  /** The recall tool's text. A failure is not thrown, so that the model can still answer. */
  async #search(query: string): Promise<string> {
    if (this.#services.connection.outage.isHanging) return FAILED;
    try {
      const found = await this.recall(query);
      return found.matches.length > 0 ? found.text : NOTHING_FOUND;
    } catch (error) {
      this.#services.log.warn(`a search in ${this.thread} failed: ${error}`);
      return FAILED;
    }
  }

  #needFormat(what: string): Schemas["Format"] {
    if (!this.#request.format) throw new Error(`this turn has no ${what}; pass a format to turn()`);
    return this.#request.format;
  }

  #checkOpen(): void {
    if (this.#hasEnded) throw new Error("this turn has ended; await its posts inside the callback");
  }

  async #write(commit: Commit | undefined): Promise<void> {
    if (commit) await this.#services.outbox.send(this.#backlog, commit);
  }

  #startWriting<T>(commit: Commit | undefined, value: T): Promise<T> {
    const written = this.#write(commit).then(() => value);
    const refusal = written.then(
      () => undefined,
      (error: unknown) => error,
    );
    this.#writes = Promise.all([this.#writes, refusal]).then(([earlier, own]) => earlier ?? own);
    return written;
  }

  async #askForNews(read: boolean | undefined): Promise<Result<"turn.refresh"> | undefined> {
    const { connection, log } = this.#services;
    if (connection.outage.isHanging) return undefined;
    const params = { sessionKey: this.#request.sessionKey, read };
    // The daemon gives a refresh the same deadline as this turn's turn.begin.
    const timeoutMs = connection.limitMs("turn.begin", this.#request.params);
    try {
      return await connection.throughRestart(() => this.#backlog.refresh(params, timeoutMs));
    } catch (error) {
      // A conflict means a reset, after which this turn's session has no more news.
      const wasReset = error instanceof ThreadmendError && error.code === "conflict";
      if (!(error instanceof Unavailable) && !wasReset) throw error;
      log.warn(`the turn in ${this.thread} was not refreshed: ${error}`);
      return undefined;
    }
  }

  async #markAnswered(): Promise<void> {
    let meta: Fields | undefined;
    try {
      if (Object.keys(this.meta).length > 0) meta = copy(this.meta);
    } finally {
      // Commit even if `meta` is not JSON, or the message would be answered a second time.
      await this.#write(this.#recorder.finish(this.trigger, meta));
    }
  }

  async #leaveOpen(): Promise<void> {
    try {
      await this.#write(this.#recorder.giveUp());
    } catch (error) {
      // Throwing here would hide the bot's own exception.
      this.#services.log.error(`a failed turn in ${this.thread} was not recorded whole: ${error}`);
    }
  }
}
