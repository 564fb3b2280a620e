// What each of OpenClaw's hooks asks of threadmend. No hook throws: a turn never depends on the daemon.
import { arrivalOf, idsInPrompt } from "./arrivals.js";
import { CallError } from "./client.js";
import { conversationOf, conversationsUnder, remember } from "./conversations.js";
import { IDS, isChannelKey, namesOf, placeOf, sessionKeyOf } from "./names.js";

/** @import { Call, Conversation, Hooks, Settings } from "./types.js" */

const DEFAULT_TIMEOUT_MS = 4000;
// The daemon may wait this share of the timeout for the platform, and needs the rest to answer from what it has stored.
const PLATFORM_SHARE = 0.75;

// Tells the daemon that OpenClaw's transcript has the messages which a commit names, so that search finds them once.
const META = { host: "openclaw" };

// OpenClaw's reasons for a session's end that someone asked for.
const DELIBERATE_ENDS = ["new", "reset", "deleted"];
// Its reasons for an end that nobody asked for.
const EXPIRIES = ["idle", "daily"];

/**
 * @param {Call} call
 * @param {Settings} settings
 * @param {(line: string) => void} warn
 * @returns {Hooks}
 */
export function createHooks(call, { timeoutMs = DEFAULT_TIMEOUT_MS, maxChars }, warn) {
  /**
   * Runs a write after the conversation's earlier ones.
   * @param {Conversation | undefined} conversation
   * @param {string} loss What to log if it fails.
   * @param {(signal: AbortSignal) => Promise<unknown>} send
   */
  function write(conversation, loss, send) {
    const signal = AbortSignal.timeout(timeoutMs);
    const done = (async () => {
      try {
        await conversation?.writes;
        await send(signal);
      } catch (error) {
        // A reset by key alone may name a session that threadmend never had, and then nothing is lost.
        if (!conversation && error instanceof CallError && error.code === "not_found") return;
        warn(`${loss}: ${describe(error)}`);
      }
    })();
    if (conversation) conversation.writes = done;
    return done;
  }

  /**
   * Passes on the reset that is due, if any. A DM's has to wait until a run has named its channel.
   * @param {Conversation} conversation
   */
  async function sendReset(conversation) {
    const names = namesOf(conversation);
    const { dueReset } = conversation;
    if (!names || !dueReset) return;
    conversation.dueReset = undefined;
    await write(conversation, `the reset of ${names.thread} is not passed on`, (signal) =>
      call("sessions.reset", { ...names, ...dueReset }, signal),
    );
  }

  return {
    // The only hook that is told a message's id.
    message_received(event, context) {
      const { messageId = "", content = "" } = event;
      const place = placeOf(event, context);
      if (place && IDS[place.platform].message.test(messageId)) remember(place, arrivalOf(messageId, content));
    },

    async before_prompt_build(prompt, run) {
      const conversation = conversationOf(run);
      const names = conversation && namesOf(conversation);
      if (!names) return undefined;
      const trigger = conversation.newest;
      const signal = AbortSignal.timeout(timeoutMs);
      const deadlineMs = Math.floor(timeoutMs * PLATFORM_SHARE);
      conversation.turn = undefined;
      try {
        const earlier = conversation.arrivals.filter(({ id }) => id !== trigger);
        const seen = earlier.length > 0 ? idsInPrompt(earlier, prompt) : [];
        await sendReset(conversation);
        await conversation.writes;
        // `resend` is needed because OpenClaw drops prepended context after one turn.
        const params = { ...names, trigger, exclude: seen, deadlineMs, maxChars };
        const batch = await call("turn.begin", { ...params, resend: true }, signal);
        conversation.turn = { runId: run.runId, batch, trigger, seen };
        if (batch.reason) warn(`the read of ${names.thread} is ${batch.status}: ${describe(batch.reason.message)}`);
        return batch.text ? { prependContext: batch.text } : undefined;
      } catch (error) {
        warn(`the turn in ${names.thread} goes on without context: ${describe(error)}`);
        return undefined;
      }
    },

    async agent_end({ success }, { sessionKey: key, runId }) {
      const conversation = conversationsUnder(key).find(({ turn }) => turn && turn.runId === runId);
      if (!success || !conversation?.turn) return;
      const { batch, trigger, seen } = conversation.turn;
      const { thread, sessionKey, batchId } = batch;
      conversation.turn = undefined;
      conversation.answered = trigger;
      await write(conversation, `the turn in ${thread} is not committed`, async (signal) => {
        // No turns: OpenClaw's transcript has them.
        await call("turn.commit", { thread, sessionKey, batchId, seen, meta: META }, signal);
        conversation.arrivals = conversation.arrivals.filter(({ id }) => id !== trigger && !seen.includes(id));
      });
    },

    async session_end({ sessionKey: key = "", reason = "" }) {
      const isDeliberate = DELIBERATE_ENDS.includes(reason);
      if (!isDeliberate && !EXPIRIES.includes(reason)) return;
      const ended = conversationsUnder(key);
      for (const conversation of ended) {
        conversation.turn = undefined;
        conversation.dueReset = resetOf(conversation, isDeliberate) ?? conversation.dueReset;
      }
      await Promise.all(ended.map(sendReset));
      // After a restart the conversation is not known, but the key is enough for a session that exists.
      if (ended.length === 0 && isChannelKey(key)) {
        await write(undefined, `the reset of ${key} is not passed on`, (signal) =>
          call("sessions.reset", { sessionKey: sessionKeyOf(key) }, signal),
        );
      }
    },
  };
}

/**
 * The parameters for resetting our session after OpenClaw's has ended, or nothing if ours is to go on.
 * @param {Conversation} conversation
 * @param {boolean} isDeliberate
 */
function resetOf({ newest, answered, isThread }, isDeliberate) {
  if (isDeliberate) return { after: newest };
  // A thread is about one thing, so the model is shown all of it again.
  if (isThread) return {};
  // Showing all of a DM or a channel again would bring back old requests without their answers.
  return answered ? { after: answered } : undefined;
}

/**
 * Keeps a cause to one log line.
 * @param {unknown} cause
 */
function describe(cause) {
  return String(cause instanceof Error ? cause.message : cause).replace(/[\s\p{Cc}]+/gu, " ");
}
