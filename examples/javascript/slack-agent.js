// A Slack agent on Bolt and the AI SDK. It streams, asks before it deploys, and can be stopped.
import { writeFile } from "node:fs/promises";
import { anthropic } from "@ai-sdk/anthropic";
import { App } from "@slack/bolt";
import { streamText, tool } from "ai";
import { Threadmend } from "threadmend";
import { z } from "zod";

/** @import { ModelMessage, ToolCallPart } from "ai" */
/** @import { AllMiddlewareArgs, BlockButtonAction, SlackActionMiddlewareArgs } from "@slack/bolt" */
/** @typedef {import("threadmend").Turn<"slack">} Turn */

// They have no `execute`, because each call is recorded before it runs.
const tools = {
  current_time: tool({ description: "Tells the date and time in UTC.", inputSchema: z.object({}) }),
  deploy: tool({
    description: "Queues a deployment, once a person has approved it.",
    inputSchema: z.object({ service: z.string().optional() }),
  }),
};
/** @type {import("threadmend").TurnOptions} */
const OPTIONS = { format: "ai-sdk", inThread: true, claimMs: 6000 };

const app = new App({ token: process.env.SLACK_BOT_TOKEN, appToken: process.env.SLACK_APP_TOKEN, socketMode: true });
const tm = new Threadmend();

/** @param {import("@slack/bolt").SlackEventMiddlewareArgs<"app_mention" | "message"> & AllMiddlewareArgs} slack */
async function onMessage(slack) {
  if ("bot_id" in slack.event) return; // Two bots would answer each other for ever.
  await tm.turn("slack", slack.event, OPTIONS, (turn) => work(turn, slack));
}

/**
 * Anyone in the thread may decide. Check `slack.context.userId` here to allow fewer.
 * @param {SlackActionMiddlewareArgs<BlockButtonAction> & AllMiddlewareArgs} slack
 */
async function onDecision(slack) {
  await slack.ack();
  await tm.turn("slack", slack.body, OPTIONS, async (turn) => {
    const call = turn.pending.find(({ id }) => id === slack.action.value);
    if (call) {
      const outcome = slack.action.action_id === "approve" ? await deploy(call.id, call.input) : "The person declined.";
      await turn.add(resultOf(call.id, call.name, outcome));
    }
    // Run the model even if no call was pending: this turn also answers the person's new messages.
    await work(turn, slack);
  });
}

/**
 * Runs tools until the model answers, and listens to the thread before and after each.
 * @param {Turn} turn
 * @param {AllMiddlewareArgs} slack
 */
async function work(turn, slack) {
  if (turn.offline) {
    // An offline turn has no claim, so a replica might run the same tools.
    await turn.posted(await slack.client.chat.postMessage({ text: "Please try again soon.", ...turn.where }));
    return;
  }
  /** @type {ModelMessage[]} */
  let steps = [];
  while (true) {
    if (await turn.refresh({ read: true })) steps = []; // The refreshed conversation includes these steps.
    if (turn.lost || turn.triggerChange === "deleted") return;
    const parts = await streamReply(turn, [...turn.conversation, ...steps], slack);
    const call = parts.find((part) => part.type === "tool-call");
    if (!call) return;
    if (await turn.refresh({ read: true })) {
      steps = [];
      continue; // Someone may have said stop, so the model decides again.
    }
    // The text beside the call is recorded already, as a post.
    await turn.add({ role: "assistant", content: parts.filter((part) => part.type !== "text") });
    if (call.toolName === "deploy") return askForApproval(turn, call, slack);
    const result = resultOf(call.toolCallId, call.toolName, new Date().toISOString());
    await turn.add(result);
    steps.push({ role: "assistant", content: parts }, result);
  }
}

/**
 * @param {Turn} turn
 * @param {ModelMessage[]} messages
 * @param {AllMiddlewareArgs} slack
 */
async function streamReply(turn, messages, { client, context }) {
  const { channel, thread_ts = turn.trigger } = turn.where;
  const recipient = { recipient_team_id: context.teamId, recipient_user_id: context.userId };
  const post = client.chatStream({ channel, thread_ts, ...recipient });
  const reply = streamText({
    model: anthropic("claude-sonnet-5-6"),
    maxOutputTokens: 16000,
    providerOptions: { anthropic: { cacheControl: { type: "ephemeral" }, disableParallelToolUse: true } },
    abortSignal: turn.signal,
    tools,
    messages,
  });
  for await (const piece of reply.textStream) await post.append({ markdown_text: piece });
  const text = await reply.text;
  if (text.trim()) await turn.posted(await post.stop(), text);
  const [message] = (await reply.response).messages;
  return message?.role === "assistant" && Array.isArray(message.content) ? message.content : [];
}

/**
 * @param {Turn} turn
 * @param {ToolCallPart} call
 * @param {AllMiddlewareArgs} slack
 */
async function askForApproval(turn, call, { client }) {
  const text = `May I run \`${call.toolName}\` with \`${JSON.stringify(call.input)}\`?`;
  const elements = ["Approve", "Decline"].map((label) => ({
    type: "button",
    action_id: label.toLowerCase(),
    text: { type: "plain_text", text: label },
    value: call.toolCallId,
  }));
  const blocks = [
    { type: "section", text: { type: "mrkdwn", text } },
    { type: "actions", elements },
  ];
  await turn.posted(await client.chat.postMessage({ text, blocks, ...turn.where }), text);
}

/**
 * The call's id names the job, so a crash and a second click cannot queue it twice.
 * @param {string} callId
 * @param {unknown} request
 */
async function deploy(callId, request) {
  await writeFile(`deploy-${callId}.json`, JSON.stringify(request));
  return "The deployment is queued.";
}

/**
 * @param {string} toolCallId
 * @param {string} toolName
 * @param {string} value
 * @returns {ModelMessage}
 */
function resultOf(toolCallId, toolName, value) {
  return { role: "tool", content: [{ type: "tool-result", toolCallId, toolName, output: { type: "text", value } }] };
}

app.use(tm.boltMiddleware);
app.event("app_mention", onMessage);
app.message(async (slack) => {
  // Edits and deletions arrive as messages too, with subtypes of their own.
  const { channel_type, subtype } = slack.event;
  if (channel_type === "im" && (subtype === undefined || subtype === "file_share")) await onMessage(slack);
});
app.action(/^(approve|decline)$/, onDecision);
await app.start();
