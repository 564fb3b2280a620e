/** Stands between a client and the real daemon, so that a test can break the way. */

import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";

/**
 * `faults` maps a method, or "*", to "cut", "lose the answer", "bad gateway" or "hang", or to milliseconds of delay.
 * `nextFaults` befall only the next calls, one each. `nextChanges` maps a method to the fields that replace those of its
 * next results.
 */
export async function startRelay(daemonUrl) {
  const faults = new Map();
  const nextFaults = [];
  const nextChanges = new Map();
  const calls = [];

  async function pass(request, response) {
    const method = request.url.replace("/v1/", "");
    const body = await text(request);
    const fault = nextFaults.shift() ?? faults.get(method) ?? faults.get("*");
    calls.push({ method, params: JSON.parse(body) });
    if (typeof fault === "number") await sleep(fault);
    if (fault === "hang") return;
    if (fault === "cut") return response.destroy();
    if (fault === "bad gateway") return response.writeHead(502).end("<h1>Bad Gateway</h1>");
    const headers = { authorization: request.headers.authorization, "content-type": "application/json" };
    const answer = await fetch(daemonUrl + request.url, { method: "POST", headers, body });
    const result = JSON.stringify({ ...(await answer.json()), ...nextChanges.get(method)?.shift() });
    return fault === "lose the answer" ? response.destroy() : response.writeHead(answer.status).end(result);
  }

  const server = createServer((request, response) => pass(request, response).catch(() => response.destroy()));
  await once(server.listen(0, "127.0.0.1"), "listening");
  return {
    url: `http://127.0.0.1:${server.address().port}`,
    faults,
    nextFaults,
    nextChanges,
    calls,
    sent: (method) => calls.filter((call) => call.method === method).map((call) => call.params),
    close() {
      server.close();
      server.closeAllConnections();
    },
  };
}
