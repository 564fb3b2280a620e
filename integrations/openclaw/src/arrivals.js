// Tells which of the messages that OpenClaw received have reached its transcript.
// OpenClaw may drop a message or take it as a command. Its transcript has no platform ids, so we look for the text.

/** @import { Arrival, Prompt, PromptMessage } from "./types.js" */

const OPENING_CHARS = 200;

/**
 * @param {string} id
 * @param {string} content
 * @returns {Arrival}
 */
export function arrivalOf(id, content) {
  return { id, opening: content.trim().slice(0, OPENING_CHARS) };
}

/**
 * The ids of the arrivals that the model is about to read in OpenClaw's own prompt.
 * @param {Arrival[]} arrivals
 * @param {Prompt} prompt
 */
export function idsInPrompt(arrivals, { prompt = "", messages = [] }) {
  const said = [prompt, ...messages.filter(({ role }) => role === "user").flatMap(textsOf)];
  return arrivals.filter(({ opening }) => opening && said.some((text) => text.includes(opening))).map(({ id }) => id);
}

/** @param {PromptMessage} message */
function textsOf({ content = [] }) {
  return typeof content === "string" ? [content] : content.map(({ text = "" }) => text);
}
