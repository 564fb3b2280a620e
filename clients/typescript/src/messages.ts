/** Reads and rewrites a model's messages, in any of the four formats. */

import { copy, type Fields, fields, isFields, list } from "./json.js";

export function readMessage(given: unknown): Fields {
  if (!isFields(given)) {
    throw new TypeError("add() takes each message as an argument; for an array, write add(...array)");
  }
  // Anthropic's whole response has fields that its API refuses in a request.
  return copy("stop_reason" in given ? { role: given.role, content: given.content } : given);
}

export function postTurn(messageId: string, text: string): Fields {
  return { role: "assistant", content: text, messageId };
}

function partsOf(message: Fields): Fields[] {
  return list(message.content).map(fields);
}

function isText(part: Fields): boolean {
  return part.type === "text" || part.type === "output_text";
}

function isCallForTheBot(part: Fields): boolean {
  return (part.type === "tool_use" || part.type === "tool-call") && !part.providerExecuted;
}

export function textIn(message: Fields): string {
  if (typeof message.content === "string") return message.content;
  const texts = partsOf(message).filter(isText);
  return texts.map((part) => part.text).join("");
}

/** Whether this is an assistant's message with text, no tool call to run and no post's id. */
export function isAnswer(message: Fields): boolean {
  const hasCall = list(message.tool_calls).length > 0 || partsOf(message).some(isCallForTheBot);
  return message.role === "assistant" && !message.messageId && !hasCall && textIn(message).trim() !== "";
}

/** The answer with the posted text instead of its own. Other parts, such as reasoning, stay. */
export function withText(answer: Fields, text: string): Fields {
  if (textIn(answer).trim() === text.trim()) return answer;
  const parts = partsOf(answer);
  if (parts.length === 0) return { ...answer, content: text };
  return { ...answer, content: [...parts.filter((part) => !isText(part)), { ...parts.find(isText), text }] };
}
