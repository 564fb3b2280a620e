// What one hook has to tell the next about a session.

/** @import { Session } from "./types.js" */

export const MAX_SESSIONS = 10_000;

// OpenClaw 2026.9 gives message hooks and prompt hooks to separate instances of a plugin, so the process holds this.
const SLOT = Symbol.for("threadmend.sessions");
const shared = /** @type {{ [SLOT]?: Map<string, Session> }} */ (globalThis);
shared[SLOT] ??= new Map();

/** By OpenClaw's session key, the longest quiet first. */
export const sessions = shared[SLOT];

/**
 * @param {string} key
 * @param {string} thread
 * @param {string} trigger
 */
export function remember(key, thread, trigger) {
  const session = Object.assign(sessions.get(key) ?? {}, { thread, trigger });
  sessions.delete(key);
  sessions.set(key, session);
  const [quietest] = sessions.keys();
  if (sessions.size > MAX_SESSIONS) sessions.delete(quietest);
}
