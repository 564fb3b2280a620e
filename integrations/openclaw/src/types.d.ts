// The parts of OpenClaw's plugin interface and of threadmend's methods that the plugin uses.

export interface Settings {
  url?: string;
  tokenFile?: string;
  timeoutMs?: number;
  maxChars?: number;
}

export interface Received {
  messageId?: string;
  content?: string;
  threadId?: string | number;
  replyToId?: string;
  sessionKey?: string;
}

export interface MessageContext {
  channelId: string;
  accountId?: string;
  conversationId?: string;
}

export interface RunContext {
  sessionKey?: string;
  runId?: string;
  /** What started the run: "user", "heartbeat", "cron" and so on. */
  trigger?: string;
  /** The platform. */
  channel?: string;
  accountId?: string;
  senderId?: string;
  /** The platform's id of the channel that the run answers in. */
  chatId?: string;
}

export interface PromptMessage {
  role?: string;
  content?: string | { text?: string }[];
}

export interface Prompt {
  /** The user's message for this run. */
  prompt?: string;
  /** The session so far. */
  messages?: PromptMessage[];
}

export interface Hooks {
  message_received(event: Received, context: MessageContext): void;
  before_prompt_build(event: Prompt, context: RunContext): Promise<{ prependContext: string } | undefined>;
  agent_end(event: { success: boolean }, context: RunContext): Promise<void>;
  session_end(event: { sessionKey?: string; reason?: string }, context: RunContext): Promise<void>;
}

export interface PluginApi {
  pluginConfig?: Settings;
  logger: { warn(line: string): void };
  on<Name extends keyof Hooks>(name: Name, handler: Hooks[Name]): void;
}

export interface Batch {
  thread: string;
  sessionKey: string;
  batchId: string;
  status: string;
  reason?: { code: string; message: string };
  text: string;
}

/** A thread, a channel or a DM, within one of OpenClaw's sessions. */
export interface Place {
  /** OpenClaw's session key. */
  key: string;
  platform: "slack" | "discord";
  account: string;
  /** The channel's id. For a DM it is unknown until a run names it. */
  channel?: string;
  /** The root of a Slack thread. */
  root?: string;
  /** The user id of the other side of a DM. */
  person?: string;
  isThread: boolean;
}

/** A message that OpenClaw received. */
export interface Arrival {
  id: string;
  /** The start of its text. */
  opening: string;
}

export interface Conversation extends Place {
  /** The id of the newest message that OpenClaw received. */
  newest: string;
  /** The trigger of the last turn that ended well. */
  answered?: string;
  /** The messages that no commit has named yet. */
  arrivals: Arrival[];
  /** Begun and not yet committed. */
  turn?: { runId?: string; batch: Batch; trigger: string; seen: string[] };
  /** A reset that the daemon has not been told of yet. */
  dueReset?: { after?: string };
  /** The commits and resets under way. OpenClaw does not await them, so the next turn must. */
  writes?: Promise<void>;
}

export interface Methods {
  "turn.begin": {
    params: {
      thread: string;
      sessionKey: string;
      trigger: string;
      exclude: string[];
      resend: true;
      deadlineMs: number;
      maxChars?: number;
    };
    result: Batch;
  };
  "turn.commit": {
    params: { thread: string; sessionKey: string; batchId: string; seen: string[]; meta: { host: string } };
    result: unknown;
  };
  "sessions.reset": { params: { sessionKey: string; thread?: string; after?: string }; result: unknown };
}

export type Call = <Name extends keyof Methods>(
  method: Name,
  params: Methods[Name]["params"],
  signal: AbortSignal,
) => Promise<Methods[Name]["result"]>;
