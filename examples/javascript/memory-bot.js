// A Slack bot for conversations that outgrow the budget: it keeps a summary, and can search.
import { anthropic } from "@ai-sdk/anthropic";
import { App } from "@slack/bolt";
import { generateText, stepCountIs } from "ai";
import { Threadmend } from "threadmend";

const MAX_SEARCHES = 5;
const settings = { model: anthropic("claude-sonnet-5-6"), maxOutputTokens: 16000 };

const app = new App({ token: process.env.SLACK_BOT_TOKEN, appToken: process.env.SLACK_APP_TOKEN, socketMode: true });
const tm = new Threadmend({ summarize: async (prompt) => (await generateText({ ...settings, prompt })).text });

/** @param {import("@slack/bolt").SlackEventMiddlewareArgs<"app_mention" | "message">} args */
async function onMessage({ event, say }) {
  if ("bot_id" in event) return; // Two bots would answer each other for ever.
  await tm.turn("slack", event, { format: "ai-sdk", leadIn: 20 }, async (turn) => {
    const { text, response } = await generateText({
      ...settings,
      providerOptions: { anthropic: { cacheControl: { type: "ephemeral" } } },
      tools: { recall: turn.recallTool },
      stopWhen: stepCountIs(MAX_SEARCHES + 1),
      // The last step may call no tool, so that there is always an answer.
      prepareStep: ({ stepNumber }) => (stepNumber === MAX_SEARCHES ? { toolChoice: "none" } : {}),
      messages: turn.conversation,
    });
    await turn.add(...response.messages.slice(0, -1));
    await turn.posted(await say({ text, ...turn.where }), text);
  });
}

app.event("app_mention", onMessage);
app.message(async (args) => {
  // Edits and deletions arrive as messages too, with subtypes of their own.
  const { channel_type, subtype } = args.event;
  if (channel_type === "im" && (subtype === undefined || subtype === "file_share")) await onMessage(args);
});
await app.start();
