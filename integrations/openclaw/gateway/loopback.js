// Servers and waiting, for everything that the tests run on 127.0.0.1.
import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";

// Generous, because a wait ends as soon as its condition holds.
const PATIENCE_MS = 240_000;

/** Serves `handle(request, body, response)` on a free port. */
export async function serve(handle) {
  const server = createServer(async (request, response) => {
    const body = await text(request).catch(() => undefined);
    if (body !== undefined) handle(request, body, response);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const { port } = server.address();
  const close = () => {
    server.closeAllConnections();
    return new Promise((resolve) => server.close(resolve));
  };
  return { port, url: `http://127.0.0.1:${port}`, close };
}

export function sendJson(response, value, status = 200) {
  response.writeHead(status, { "content-type": "application/json" }).end(JSON.stringify(value));
}

export async function freePort() {
  const server = await serve(() => {});
  await server.close();
  return server.port;
}

/** Polls until `probe` gives something truthy, and returns it. */
export async function until(what, probe) {
  const deadline = Date.now() + PATIENCE_MS;
  while (Date.now() < deadline) {
    const found = await probe();
    if (found) return found;
    await sleep(100);
  }
  throw new Error(`gave up waiting for ${what}`);
}
