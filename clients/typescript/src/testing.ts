/** Plays a recorded thread to the bot under test, with a scratch daemon in front of it. */

import { spawn } from "node:child_process";
import { devNull } from "node:os";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { findBinary } from "./binary.js";
import { Threadmend } from "./client.js";
import { type Platform, platformOf } from "./platforms/index.js";

const START_MS = 30_000;
const STOP_MS = 10_000;

export interface ReplayOptions {
  /** The id of the last message to play. */
  until?: string;
  /** A config file whose `[admission]` applies. */
  config?: string | URL;
  /** The bot's ids, for a file that does not have them. */
  selfIds?: string[];
}

/** Something that the bot did. */
export interface Action {
  action: "post" | "edit" | "delete";
  thread: string;
  messageId: string;
  text: string;
  /** The platform's JSON, or null after a deletion. */
  message: unknown;
}

// biome-ignore lint/suspicious/noExplicitAny: it must fit each bot library's own type, and we depend on none
type PlatformEvent = any;

/** What a person did, with the event that the platform would send. */
export interface Performed {
  thread: string;
  messageId: string;
  event: PlatformEvent;
}

export interface PostedFile {
  name: string;
  mediaType: string;
  data: Uint8Array;
}

/** Someone in one conversation of a replay. The test hands each result's event to the bot. */
export interface Person {
  /** `text` is in the platform's own markup, so a mention is `<@ID>`. */
  post(text: string, files?: PostedFile[]): Promise<Performed>;
  edit(messageId: string, text: string): Promise<Performed>;
  delete(messageId: string): Promise<Performed>;
  /** `button` is its label or its id. */
  click(messageId: string, button: string): Promise<Performed>;
  /** `text` is a slash command as it is typed. */
  command(text: string): Promise<Omit<Performed, "messageId">>;
}

export interface PersonOptions {
  /** For a person whom the recording does not name. */
  name?: string;
  /** Where they act. The default is the first of `threads`. */
  thread?: string;
}

export interface Replay {
  /** The fake platform. */
  readonly url: string;
  /** The `slackApiUrl` for Bolt's `clientOptions` or a WebClient. */
  readonly slackUrl: string;
  /** The `rest.api` for a discord.js Client. */
  readonly discordUrl: string;
  readonly platform: Platform;
  readonly threads: string[];
  /** The event of the message `until`: Slack's envelope, or Discord's `{t, d}`. */
  readonly event: PlatformEvent;
  /** For a bot that makes its own client. */
  readonly env: { THREADMEND_URL: string; THREADMEND_TOKEN: string };
  readonly client: Threadmend;
  person(userId: string, options?: PersonOptions): Person;
  /** The bot's posts, edits and deletions so far, in order. */
  actions(): Promise<Action[]>;
  /** The texts of the bot's new posts, as they stand after its edits and deletions. */
  posts(): Promise<string[]>;
  /** Stops the server and the daemon. It needs no `this`, so `t.after(replay.close)` works. */
  close(): Promise<void>;
}

/** The line that the command prints once it serves. */
interface Greeting {
  url: string;
  threads: string[];
  event?: unknown;
  daemon: { url: string; token: string };
}

interface Server {
  greeting: Greeting;
  stop(): Promise<void>;
}

/** Runs `threadmend replay FILE --serve --daemon` until the result is closed. */
export async function startReplay(recording: string | URL, options: ReplayOptions = {}): Promise<Replay> {
  const { until, config = devNull, selfIds = [] } = options;
  const { greeting, stop } = await serve([
    ...["replay", "--serve", "--daemon", "--json", `--config=${filePath(config)}`],
    ...selfIds.map((id) => `--self=${id}`),
    ...(until ? [`--until=${until}`] : []),
    ...["--", filePath(recording)],
  ]);
  const { url, threads, daemon } = greeting;
  const client = new Threadmend(daemon);
  const actions = async () => {
    const response = await fetch(`${url}/replay/actions`);
    return ((await response.json()) as { actions: Action[] }).actions;
  };
  return {
    url,
    slackUrl: `${url}/api/`,
    discordUrl: `${url}/api`,
    platform: platformOf(threads[0] ?? "") as Platform,
    threads,
    get event() {
      if (!greeting.event) throw new Error("this replay has no event; pass `until` with a message's id");
      return greeting.event;
    },
    env: { THREADMEND_URL: daemon.url, THREADMEND_TOKEN: daemon.token },
    client,
    person: (user, { name, thread = threads[0] } = {}) => personAt(url, { thread, user, name }),
    actions,
    posts: async () => standingPosts(await actions()),
    close: () => client.close().finally(stop),
  };
}

/** The `app_mention` that Slack sends beside this message's event, if it mentions the bot. */
export function asMention(event: PlatformEvent): PlatformEvent {
  return { ...event, event: { ...event.event, type: "app_mention" } };
}

function personAt(url: string, who: object): Person {
  const perform = async (action: string, details: object) => {
    const body = JSON.stringify({ ...who, action, ...details });
    const response = await fetch(`${url}/replay/person`, { method: "POST", body });
    if (response.ok) return (await response.json()) as Performed;
    const { error } = (await response.json()) as { error: { message: string } };
    throw new Error(`the ${action} was refused: ${error.message}`);
  };
  const encoded = (file: PostedFile) => ({ ...file, data: Buffer.from(file.data).toString("base64") });
  return {
    post: (text, files = []) => perform("post", { text, files: files.map(encoded) }),
    edit: (messageId, text) => perform("edit", { messageId, text }),
    delete: (messageId) => perform("delete", { messageId }),
    click: (messageId, button) => perform("click", { messageId, button }),
    command: (text) => perform("command", { text }),
  };
}

function filePath(file: string | URL): string {
  return typeof file === "string" ? file : fileURLToPath(file);
}

function standingPosts(actions: Action[]): string[] {
  const texts = new Map<string, string>();
  for (const { action, messageId, text } of actions) {
    if (action === "delete") texts.delete(messageId);
    else if (action === "post" || texts.has(messageId)) texts.set(messageId, text);
  }
  return [...texts.values()];
}

async function serve(args: string[]): Promise<Server> {
  const binary = findBinary();
  const child = spawn(binary, args, { stdio: ["ignore", "pipe", "pipe"] });
  let said = "";
  child.stderr.setEncoding("utf8").on("data", (chunk) => {
    said += chunk;
  });
  child.on("error", (error) => {
    said += `${binary} cannot be run (${error.message})`;
  });
  const closed = new Promise<undefined>((resolve) => child.on("close", () => resolve(undefined)));

  // On SIGTERM it removes its scratch folder.
  const terminate = () => child.kill("SIGTERM");
  process.on("exit", terminate);
  const stop = async () => {
    process.off("exit", terminate);
    terminate();
    const overdue = setTimeout(() => child.kill("SIGKILL"), STOP_MS);
    await closed;
    clearTimeout(overdue);
  };

  const firstLine = new Promise<string>((resolve) => createInterface(child.stdout).once("line", resolve));
  const watchdog = setTimeout(stop, START_MS);
  const line = (await Promise.race([firstLine, closed])) ?? "";
  clearTimeout(watchdog);
  if (line.startsWith("{") && line.includes('"daemon"')) return { greeting: JSON.parse(line), stop };
  await stop();
  const cause = line.startsWith('{"error"') ? JSON.parse(line).error.message : (line + said).trim();
  throw new Error(`\`threadmend replay\` did not start: ${cause || "it printed nothing"}`);
}
