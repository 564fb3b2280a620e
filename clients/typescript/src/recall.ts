/** The recall tool's definition, calls and results in each of the four formats. */

import { type Fields, fields, parse, text } from "./json.js";
import type { Schemas } from "./methods.js";

type Format = Schemas["Format"];
/** Gives what the model is told for a query. */
export type Search = (query: string) => Promise<string>;

const NAME = "recall";
const DESCRIPTION =
  "Searches the earlier messages of this conversation and its channel, also those that are no " +
  "longer shown. Use it when someone refers to something that you cannot see.";
const QUERY = "A question or keywords, in the words that the message would have used.";
const NO_QUERY = 'Nothing was searched. Call this tool with a text in "query".';
export const NOTHING_FOUND = "No earlier message matches.";
export const FAILED = "The search failed, so it is not known whether an earlier message matches.";

export function recallTool(format: Format, search: Search): Fields {
  const schema = {
    type: "object",
    properties: { query: { type: "string", description: QUERY } },
    required: ["query"],
    additionalProperties: false,
  };
  const named = { name: NAME, description: DESCRIPTION };
  switch (format) {
    case "anthropic":
      return { ...named, input_schema: schema };
    case "openai":
      return { type: "function", function: { ...named, parameters: schema } };
    case "openai-responses":
      return { type: "function", ...named, parameters: schema, strict: true };
    case "ai-sdk":
      return {
        description: DESCRIPTION,
        inputSchema: standardSchema(schema),
        execute: (input: unknown) => run(input, search),
      };
  }
}

export async function recallResult(format: Format, given: object, search: Search): Promise<Fields> {
  const call = fields(given);
  const callId = text(
    { anthropic: call.id, openai: call.id, "openai-responses": call.call_id, "ai-sdk": call.toolCallId }[format],
  );
  const input = call.input ?? call.arguments ?? fields(call.function).arguments;
  if (!callId || input === undefined)
    throw new TypeError(`this is no tool call of ${format}; pass one call, not its message`);
  // OpenAI's arguments are the JSON text that the model wrote, which may be broken.
  const value = await run(typeof input === "string" ? parse(input) : input, search);
  switch (format) {
    case "anthropic":
      return { type: "tool_result", tool_use_id: callId, content: value };
    case "openai":
      return { role: "tool", tool_call_id: callId, content: value };
    case "openai-responses":
      return { type: "function_call_output", call_id: callId, output: value };
    case "ai-sdk": {
      const part = { type: "tool-result", toolCallId: callId, toolName: NAME, output: { type: "text", value } };
      return { role: "tool", content: [part] };
    }
  }
}

async function run(input: unknown, search: Search): Promise<string> {
  const query = text(fields(input).query);
  return query?.trim() ? await search(query) : NO_QUERY;
}

/**
 * Wraps a JSON Schema as a Standard Schema, which the AI SDK accepts without our importing it. `validate` passes any
 * input, because `run` checks it.
 */
function standardSchema(schema: Fields): Fields {
  const jsonSchema = { input: () => schema, output: () => schema };
  return { "~standard": { version: 1, vendor: "threadmend", validate: (value: unknown) => ({ value }), jsonSchema } };
}
