// A streaming OpenAI-style chat endpoint that keeps every request.
import { serve } from "./loopback.js";

/** The text of one chat message, whether its content is a string or blocks. */
export function textOf({ content }) {
  return typeof content === "string" ? content : (content ?? []).map((block) => block.text ?? "").join("\n");
}

export async function startModel() {
  const requests = [];
  const toolCalls = [];
  const holds = [];
  const server = await serve(async (_request, body, response) => {
    const number = requests.push(JSON.parse(body));
    const id = `call${number}`;
    const call = toolCalls.shift();
    await holds.shift();
    const delta = call
      ? { tool_calls: [{ index: 0, id, type: "function", function: call }] }
      : { content: `model-answer-${number}.` };
    const chunk = (choice) =>
      `data: ${JSON.stringify({ id, object: "chat.completion.chunk", choices: [{ index: 0, ...choice }] })}\n\n`;
    response.writeHead(200, { "content-type": "text/event-stream" });
    response.write(chunk({ delta: { role: "assistant", ...delta } }));
    response.write(chunk({ delta: {}, finish_reason: call ? "tool_calls" : "stop" }));
    response.end("data: [DONE]\n\n");
  });
  /** Makes the next answer a call of this tool. */
  const callNext = (name, params) => toolCalls.push({ name, arguments: JSON.stringify(params) });
  /** Keeps the next answer back until the function that this returns is called. */
  function holdNext() {
    const { promise, resolve } = Promise.withResolvers();
    holds.push(promise);
    return resolve;
  }
  return { ...server, requests, callNext, holdNext };
}
