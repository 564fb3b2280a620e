// The parts of OpenClaw's plugin interface and of threadmend's methods that the plugin uses.

export interface Settings {
  url?: string;
  tokenFile?: string;
  timeoutMs?: number;
  maxChars?: number;
}

export interface Received {
  messageId?: string;
  threadId?: string | number;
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
}

export interface Hooks {
  message_received(event: Received, context: MessageContext): void;
  before_prompt_build(event: unknown, context: RunContext): Promise<{ prependContext: string } | undefined>;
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

export interface Session {
  thread: string;
  /** The newest message that OpenClaw received. */
  trigger: string;
  /** Begun and not yet committed. */
  turn?: { runId?: string; batch: Batch };
  /** OpenClaw does not wait for commits and resets, so the next turn does. */
  writes?: Promise<void>;
}

export interface Methods {
  "turn.begin": {
    params: {
      thread: string;
      sessionKey: string;
      trigger: string;
      resend: true;
      deadlineMs: number;
      maxChars?: number;
    };
    result: Batch;
  };
  "turn.commit": { params: { thread: string; sessionKey: string; batchId: string }; result: unknown };
  "sessions.reset": { params: { sessionKey: string; thread?: string; after?: string }; result: unknown };
}

export type Call = <Name extends keyof Methods>(
  method: Name,
  params: Methods[Name]["params"],
  signal: AbortSignal,
) => Promise<Methods[Name]["result"]>;
