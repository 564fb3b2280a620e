/** Makes turns of the mentions that threads.missed lists. */

import { setTimeout as sleep } from "node:timers/promises";
import { waitForClaim } from "./begin.js";
import { Unavailable } from "./errors.js";
import type { Begun, Result, Schemas } from "./methods.js";
import { type TurnOptions, type TurnRequest, turnRequest } from "./options.js";
import type { Trigger } from "./platforms/adapter.js";
import { adapterFor, type Platform, pathOf, platformOf } from "./platforms/index.js";
import { runTurn } from "./running-turn.js";
import type { Services } from "./services.js";
import { type Answer, checkAnswer } from "./turn.js";

/** Between two polls. The daemon says `duplicate` at once, so the client must do the waiting. */
const POLL_PAUSE_MS = 250;
/** A log line names this many of the conversations that were not checked. */
const MAX_NAMED = 5;

type Mention = Schemas["Missed"];
/** One asker's open mentions in one conversation, oldest first. */
type Question = [Mention, ...Mention[]];

export interface MissedOptions<P extends Platform = Platform> extends Omit<TurnOptions, "thread" | "sessionKey"> {
  /** Only this platform's mentions, for a daemon that serves several. */
  platform?: P;
  /** A day by default. */
  maxAgeMs?: number;
}

export interface MissedTurn<P extends Platform = Platform> {
  /** The row of threads.missed that is the turn's trigger. */
  readonly mention: Mention;
  /** Like the client's `turn`. Nothing is claimed before this call. */
  turn<T>(answer: Answer<P, T>): Promise<T | undefined>;
}

export async function* missedTurns<P extends Platform>(
  { platform, maxAgeMs, ...options }: MissedOptions<P>,
  services: Services,
): AsyncGenerator<MissedTurn<P>, void> {
  if ("thread" in options || "sessionKey" in options) {
    throw new TypeError("missedTurns() takes no thread or sessionKey; a mention has its own");
  }
  if (platform !== undefined) adapterFor(platform);
  const { connection, warnOnce } = services;
  const params = { maxAgeMs, account: options.account };
  const offered = new Set<string>();
  while (true) {
    const listing = await connection.throughRestart(() => connection.call("threads.missed", params));
    const wanted = listing.missed.filter((row) => platform === undefined || platformOf(row.thread) === platform);
    const open = wanted.filter((row) => !row.answeredUnrecorded && !offered.has(identityOf(row)));
    for (const row of open) offered.add(identityOf(row));
    for (const question of byAsker(open)) yield missedTurn<P>(question, options, services);
    if (listing.finished) {
      for (const line of gapsIn({ ...listing, missed: wanted })) warnOnce(line);
      return;
    }
    await sleep(POLL_PAUSE_MS);
  }
}

function identityOf({ thread, messageId }: Mention): string {
  return `${thread} ${messageId}`;
}

function byAsker(rows: Mention[]): Question[] {
  const questions = new Map<string, Question>();
  for (const row of rows) {
    const key = `${row.thread} ${row.author.id}`;
    const question = questions.get(key);
    if (question) question.push(row);
    else questions.set(key, [row]);
  }
  return [...questions.values()];
}

function missedTurn<P extends Platform>(question: Question, options: TurnOptions, services: Services): MissedTurn<P> {
  const [oldest] = question;
  const newest = question.at(-1) ?? oldest;
  // A turn answers the mentions before its trigger, and with `upToNow` the later ones.
  const mention = options.upToNow === false ? newest : oldest;
  const { thread, sessionKey, messageId: id, author, text } = mention;
  const trigger: Trigger = { event: {}, path: pathOf(thread), id, authorId: author.id, text, kind: "missed" };
  return {
    mention,
    async turn(answer) {
      checkAnswer(answer);
      const request = turnRequest(platformOf(thread) as P, trigger, { ...options, thread, sessionKey });
      const begun = await claim(request, services);
      if (!begun) return undefined;
      if (!wasAnsweredUnrecorded(newest, begun)) return await runTurn(request, begun, services, answer);
      await services.connection.call("turn.claim", { thread, sessionKey, batchId: begun.batchId, claimMs: 0 });
      return undefined;
    },
  };
}

/** Gives nothing unless the claim is granted. These turns never run offline, because every replica finds them. */
async function claim(request: TurnRequest, services: Services): Promise<Begun | undefined> {
  const leaveOpen = (cause: unknown) =>
    services.log.warn(`${request.trigger.id} in ${request.thread} is left unanswered: ${cause}`);
  try {
    // Wait on `duplicate` too: the replica that holds the claim may have died.
    const begun = await waitForClaim(request, services, { repeatOn: ["busy", "duplicate"], pauseMs: POLL_PAUSE_MS });
    if (begun.claim === "granted") return begun;
    if (begun.claim !== "answered") leaveOpen(`another turn held it for ${request.waitMs} ms`);
  } catch (error) {
    // An internal error may concern one session only, so the others get their turns.
    if (!(error instanceof Unavailable && error.code === "internal")) throw error;
    leaveOpen(error);
  }
  return undefined;
}

/** Whether a replica has posted and died since the mention was listed. */
function wasAnsweredUnrecorded(newest: Mention, { messages }: Begun): boolean {
  const adopted = messages.filter((message) => message.origin?.adopted);
  const asked = adopted.filter((message) => message.origin?.author?.id === newest.author.id);
  const askedAt = Math.max(newest.timestamp, ...asked.map((message) => message.timestamp));
  return adopted.some((message) => message.origin?.author?.kind === "self" && message.timestamp > askedAt);
}

/** What may still be unanswered after the last listing, as lines for the log. */
function* gapsIn({ notCovered, uncheckedReasons, missed }: Result<"threads.missed">): Generator<string> {
  for (const sentence of notCovered) yield `mentions were not looked for everywhere: ${sentence}`;
  if (uncheckedReasons.length > 0) {
    const some = uncheckedReasons.slice(0, MAX_NAMED).map(({ thread, reason }) => `${thread} (${reason.message})`);
    yield `${uncheckedReasons.length} conversation(s) could not be checked for mentions, among them ${some.join("; ")}`;
  }
  for (const { messageId, thread } of missed.filter((row) => row.answeredUnrecorded)) {
    yield `${messageId} in ${thread} is passed over, because an unrecorded post may have answered it`;
  }
}
