// What each of OpenClaw's hooks asks of threadmend. No hook throws: a turn never depends on the daemon.
import { CallError } from "./client.js";
import { sessionKeyOf, threadOf } from "./names.js";
import { remember, sessions } from "./sessions.js";

/** @import { Call, Hooks, Session, Settings } from "./types.js" */

const DEFAULT_TIMEOUT_MS = 4000;
// The daemon gives up on the platform first, so that what it holds still arrives in time.
const PLATFORM_SHARE = 0.75;

// Someone asked for a clean slate, so what came before stays out.
const DELIBERATE_ENDS = ["new", "reset", "deleted"];
// The model lost the conversation unasked, so it is shown the thread again.
const EXPIRIES = ["idle", "daily"];

/**
 * @param {Call} call
 * @param {Settings} settings
 * @param {(line: string) => void} warn
 * @returns {Hooks}
 */
export function createHooks(call, { timeoutMs = DEFAULT_TIMEOUT_MS, maxChars }, warn) {
  /**
   * Runs a write after the session's earlier ones.
   * @param {Session | undefined} session
   * @param {string} loss What to log if it fails.
   * @param {(signal: AbortSignal) => Promise<unknown>} send
   */
  function write(session, loss, send) {
    const signal = AbortSignal.timeout(timeoutMs);
    const done = (async () => {
      try {
        await session?.writes;
        await send(signal);
      } catch (error) {
        // The reset of a session that threadmend never had.
        if (!session && error instanceof CallError && error.code === "not_found") return;
        warn(`${loss}: ${describe(error)}`);
      }
    })();
    if (session) session.writes = done;
    return done;
  }

  return {
    // The only hook that is told the platform's ids.
    message_received(event, context) {
      const { sessionKey: key, messageId: trigger } = event;
      const thread = threadOf(event, context);
      if (key && trigger && thread) remember(key, thread, trigger);
    },

    async before_prompt_build(_event, { sessionKey: key = "", runId }) {
      const session = sessions.get(key);
      if (!session) return undefined;
      const { thread, trigger } = session;
      const signal = AbortSignal.timeout(timeoutMs);
      const deadlineMs = Math.floor(timeoutMs * PLATFORM_SHARE);
      session.turn = undefined;
      try {
        await session.writes;
        // OpenClaw drops prepended context after one turn, hence `resend`.
        const params = { thread, sessionKey: sessionKeyOf(key), trigger, deadlineMs, maxChars };
        const batch = await call("turn.begin", { ...params, resend: true }, signal);
        session.turn = { runId, batch };
        if (batch.reason) warn(`the read of ${thread} is ${batch.status}: ${describe(batch.reason.message)}`);
        return batch.text ? { prependContext: batch.text } : undefined;
      } catch (error) {
        warn(`the turn in ${thread} goes on without context: ${describe(error)}`);
        return undefined;
      }
    },

    async agent_end({ success }, { sessionKey: key = "", runId }) {
      const session = sessions.get(key);
      if (!success || !session?.turn || session.turn.runId !== runId) return;
      const { thread, sessionKey, batchId } = session.turn.batch;
      session.turn = undefined;
      await write(session, `the turn in ${thread} is not committed`, (signal) =>
        call("turn.commit", { thread, sessionKey, batchId }, signal),
      );
    },

    async session_end({ sessionKey: key = "", reason = "" }) {
      const deliberate = DELIBERATE_ENDS.includes(reason);
      if (!deliberate && !EXPIRIES.includes(reason)) return;
      const session = sessions.get(key);
      // After a restart the thread is not known, but the key is enough for a session that exists.
      if (!session && !/:slack:.*:thread:|:discord:.*channel:/.test(key)) return;
      const params = {
        sessionKey: sessionKeyOf(key),
        thread: session?.thread,
        after: deliberate ? session?.trigger : undefined,
      };
      if (session) session.turn = undefined;
      await write(session, `the reset of ${key} is not passed on`, (signal) => call("sessions.reset", params, signal));
    },
  };
}

/**
 * Keeps a cause to one log line.
 * @param {unknown} cause
 */
function describe(cause) {
  return String(cause instanceof Error ? cause.message : cause).replace(/[\s\p{Cc}]+/gu, " ");
}
