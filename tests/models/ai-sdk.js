/** Reads one conversation a line, and prints for each a line with what the AI SDK has against it. */

import { createInterface } from "node:readline";
import * as ai7 from "ai";
import { MockLanguageModelV4 } from "ai/test";
import * as ai6 from "ai6";
import { MockLanguageModelV3 } from "ai6/test";

const VERSIONS = [
  { name: "ai 7", ai: ai7, Model: MockLanguageModelV4 },
  { name: "ai 6", ai: ai6, Model: MockLanguageModelV3 },
];

const ANSWER = {
  content: [{ type: "text", text: "ok" }],
  finishReason: { unified: "stop" },
  usage: { inputTokens: {}, outputTokens: {} },
  warnings: [],
};

function refuseDownloads(wanted) {
  if (wanted.length > 0) throw new Error(`a file is not inline: ${wanted[0].url}`);
  return [];
}

async function objectionsOf({ ai, Model }, messages) {
  const objections = [];
  // This is where the SDK says that a kind of part is deprecated.
  globalThis.AI_SDK_LOG_WARNINGS = ({ warnings }) => objections.push(...warnings.map((each) => JSON.stringify(each)));
  try {
    for (const message of messages) ai.modelMessageSchema.parse(message);
    // The schema takes one message. Only a call checks that tool calls have their results.
    const model = new Model({ doGenerate: ANSWER });
    await ai.generateText({ model, messages, experimental_download: refuseDownloads });
  } catch (error) {
    objections.push(String(error));
  }
  return objections;
}

for await (const line of createInterface(process.stdin)) {
  const objections = [];
  for (const version of VERSIONS) {
    const found = await objectionsOf(version, JSON.parse(line));
    objections.push(...found.map((objection) => `${version.name}: ${objection}`));
  }
  console.log(JSON.stringify(objections));
}
