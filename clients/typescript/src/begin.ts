/** Calls turn.begin until the turn has its claim, or knows that it gets none. */

import { setTimeout as sleep } from "node:timers/promises";
import { REPEAT_PAUSE_MS } from "./connection.js";
import { ThreadmendError, Unavailable } from "./errors.js";
import type { Begun } from "./methods.js";
import type { TurnRequest } from "./options.js";
import type { Services } from "./services.js";

/** After a timeout, a turn first makes a cheap call, and goes offline if that takes this long. */
const PROBE_TIMEOUT_MS = 1000;

/** Begins the turn of an event. It gives nothing if the daemon is away. */
export async function beginForEvent(request: TurnRequest, services: Services): Promise<Begun | undefined> {
  try {
    const begun = await waitForClaim(request, services, { repeatOn: ["busy"], pauseMs: REPEAT_PAUSE_MS });
    if (begun.claim !== "busy") return begun;
    const { waitMs, trigger } = request;
    const cause = `another turn held ${begun.thread} for ${waitMs} ms, so ${trigger.id || "the action"} is not answered`;
    throw new ThreadmendError("busy", `${cause}; raise waitMs, or end turns sooner`);
  } catch (error) {
    if (!(error instanceof Unavailable)) throw error;
    services.log.warn(`the turn in ${request.thread} has only its event: ${error.message}`);
    return undefined;
  }
}

/** Repeats turn.begin while its claim is one of `repeatOn`, for at most `waitMs`, and gives the last result. */
export async function waitForClaim(
  request: TurnRequest,
  services: Services,
  { repeatOn, pauseMs }: { repeatOn: Begun["claim"][]; pauseMs: number },
): Promise<Begun> {
  await services.events.catchUp();
  const end = performance.now() + request.waitMs;
  while (true) {
    const begun = await services.connection.throughRestart(() => callBegin(request, services));
    if (!repeatOn.includes(begun.claim) || performance.now() >= end) return begun;
    await sleep(pauseMs);
  }
}

async function callBegin({ thread, params }: TurnRequest, { connection, outbox }: Services): Promise<Begun> {
  if (connection.outage.isHanging) await connection.call("accounts.list", {}, PROBE_TIMEOUT_MS);
  // The turns taken during an outage belong in this one's conversation.
  await outbox.retry(thread);
  return await connection.call("turn.begin", params);
}
