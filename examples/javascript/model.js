// The model of slack-bot.js and discord-bot.js, through the AI SDK, with one tool.
// Nothing here knows of threadmend.
import { anthropic } from "@ai-sdk/anthropic";
import { generateText, stepCountIs, tool } from "ai";
import { z } from "zod";

/** @import { ModelMessage } from "ai" */

const currentTime = tool({
  description: "Tells the date and time in UTC.",
  inputSchema: z.object({}),
  execute: () => new Date().toISOString(),
});

/**
 * @param {ModelMessage[]} messages
 * @returns {Promise<{ text: string, steps: ModelMessage[] }>} The answer, and the tool calls and results before it.
 */
export async function askModel(messages) {
  const { text, response } = await generateText({
    model: anthropic("claude-sonnet-5-6"),
    // The limit includes the model's thinking.
    maxOutputTokens: 16000,
    // Caches the prompt, which the next request repeats.
    providerOptions: { anthropic: { cacheControl: { type: "ephemeral" } } },
    tools: { currentTime },
    stopWhen: stepCountIs(10),
    // The last step may call no tool, so that there is always an answer.
    prepareStep: ({ stepNumber }) => (stepNumber === 9 ? { toolChoice: "none" } : {}),
    messages,
  });
  return { text, steps: response.messages.slice(0, -1) };
}
