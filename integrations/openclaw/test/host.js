// Loads the plugin as OpenClaw does, against a scripted daemon on loopback.
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { sendJson, serve } from "../gateway/loopback.js";
import { conversations } from "../src/conversations.js";
import plugin from "../src/index.js";

export const TOKEN = "s3cret-write-token";
export const KEY = "agent:main:slack:channel:c01:thread:100.000001";
export const THREAD = "slack:C01:100.000001";
export const SESSION = { thread: THREAD, sessionKey: `openclaw:${KEY}` };
export const META = { host: "openclaw" };

delete process.env.THREADMEND_TOKEN;

/** `answers[method](params, response)` gives a result, or nothing if it deals with the response itself. */
export async function host(t, settings = {}) {
  conversations.clear();
  const calls = [];
  const tokens = [];
  const log = [];
  const answers = {
    "turn.begin": ({ thread, sessionKey, trigger }) => ({
      thread,
      sessionKey,
      batchId: `batch-${trigger}`,
      status: "complete",
      text: "the block",
    }),
    "turn.commit": () => ({}),
    "sessions.reset": () => ({}),
  };
  const daemon = await serve(async (request, body, response) => {
    const method = request.url.replace("/v1/", "");
    calls.push([method, JSON.parse(body)]);
    tokens.push(request.headers.authorization);
    const result = await answers[method](JSON.parse(body), response);
    if (result) sendJson(response, result);
  });
  const folder = mkdtempSync(join(tmpdir(), "threadmend-plugin-"));
  const tokenFile = join(folder, "token");
  writeFileSync(tokenFile, `${TOKEN}\n`);
  t.after(async () => {
    await daemon.close();
    rmSync(folder, { recursive: true });
  });

  const hooks = {};
  plugin.register({
    pluginConfig: { url: `${daemon.url}/`, tokenFile, ...settings },
    logger: { warn: (line) => log.push(line) },
    on: (name, handler) => Object.assign(hooks, { [name]: handler }),
  });

  return {
    answers,
    calls,
    daemon,
    hooks,
    log,
    tokenFile,
    tokens,
    methods: () => calls.map(([method]) => method),
    receive: (messageId, sessionKey = KEY) =>
      hooks.message_received(
        { messageId, content: `words of ${messageId}`, threadId: "100.000001", sessionKey },
        { channelId: "slack", accountId: "default", conversationId: "channel:C01" },
      ),
    prompt: (runId = "run", sessionKey = KEY) => hooks.before_prompt_build({}, { sessionKey, runId }),
    finish: (runId = "run", success = true) => hooks.agent_end({ success }, { sessionKey: KEY, runId }),
    end: (reason, sessionKey = KEY) => hooks.session_end({ sessionKey, reason }, {}),
  };
}

/** An answer that is one of the daemon's errors. */
export function refusal(status, code, message = code) {
  return (_params, response) => sendJson(response, { error: { code, message } }, status);
}
