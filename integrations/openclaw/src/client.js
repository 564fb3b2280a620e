// Calls the daemon. Its errors never hold the token, so they are safe to log.
import { readFile } from "node:fs/promises";
import { homedir } from "node:os";
import { join } from "node:path";

/** @import { Call, Settings } from "./types.js" */

const DEFAULT_URL = "http://127.0.0.1:7411";
const DEFAULT_TOKEN_FILE = "~/.local/share/threadmend/token";

export class CallError extends Error {
  /**
   * @param {string} message
   * @param {string} [code] The daemon's error code, if it gave one.
   */
  constructor(message, code) {
    super(message);
    this.code = code;
  }
}

/**
 * Read for each call, because the daemon may first start after the gateway.
 * @param {string} tokenFile
 */
async function readToken(tokenFile) {
  const path = tokenFile.startsWith("~/") ? join(homedir(), tokenFile.slice(2)) : tokenFile;
  const fromEnv = process.env.THREADMEND_TOKEN?.trim();
  const token = fromEnv || (await readFile(path, "utf8").catch(() => "")).trim();
  if (!token)
    throw new CallError(`no token in THREADMEND_TOKEN or ${path}; start \`threadmend run\`, or set tokenFile`);
  // fetch would quote a bad header value in its error.
  if (!/^[ -~]+$/.test(token)) throw new CallError(`${fromEnv ? "THREADMEND_TOKEN" : path} does not hold a token`);
  return token;
}

/**
 * @param {Settings} settings
 * @returns {Call}
 */
export function connect({ url = DEFAULT_URL, tokenFile = DEFAULT_TOKEN_FILE }) {
  const base = url.replace(/\/+$/, "");
  return async (method, params, signal) => {
    const token = await readToken(tokenFile);
    /** @type {Response} */
    let response;
    /** @type {string} */
    let text;
    try {
      response = await fetch(`${base}/v1/${method}`, {
        method: "POST",
        headers: { authorization: `Bearer ${token}`, "content-type": "application/json" },
        body: JSON.stringify(params),
        redirect: "manual",
        signal,
      });
      text = await response.text();
    } catch {
      throw new CallError(signal.aborted ? `${base} did not answer in time` : `${base} cannot be reached`);
    }
    const body = parse(text);
    if (response.ok && body) return body;
    const detail = String(body?.error?.message ?? "not a threadmend result").replaceAll(token, "[token]");
    throw new CallError(`${base} answered ${response.status}: ${detail}`, body?.error?.code);
  };
}

/** @param {string} text */
function parse(text) {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
