/** Discord's clicks, commands and reactions, as discord.js or the gateway hands them over. */

import { type Fields, fields, isFields, list, text } from "../json.js";
import { actionTrigger, type Trigger } from "./adapter.js";

const DISPATCHES: unknown[] = ["INTERACTION_CREATE", "MESSAGE_REACTION_ADD"];
const COMMAND = 2;
const COMPONENT = 3;

export function rawUser(user: unknown): Fields {
  const { id, username, globalName, bot } = fields(user);
  return { id, username, global_name: globalName, bot };
}

/** Leaves out the users and channels that discord.js adds to an option. */
function rawOption(option: unknown): Fields {
  const { name, value, options } = fields(option);
  return { name, value, options: list(options).map(rawOption) };
}

function rawInteraction(interaction: Fields): Fields {
  const { id, type, channelId, user, customId, values, commandName, options, targetId, targetMessage } = interaction;
  const raw = { id, type, channel_id: channelId, user: rawUser(user) };
  if (type === COMPONENT) {
    // A button's label is only in its message.
    const { id, components } = fields(interaction.message);
    return { ...raw, data: { custom_id: customId, values }, message: { id, components } };
  }
  const target = targetMessage ? { target_id: targetId, resolved: { messages: {} } } : {};
  return { ...raw, data: { name: commandName, options: list(fields(options).data).map(rawOption), ...target } };
}

function rawReaction(reaction: Fields, user: Fields): Fields {
  const [message, { id, name }] = [fields(reaction.message), fields(reaction.emoji)];
  const place = { channel_id: message.channelId, message_id: message.id };
  return { ...place, user_id: user.id, user: rawUser(user), emoji: { id, name } };
}

/** discord.js does not keep the gateway's JSON, so this puts it together again. */
function rawAction(given: unknown): Fields {
  if (Array.isArray(given)) return rawReaction(fields(given[0]), fields(given[1]));
  const event = fields(given);
  if (typeof event.isRepliable === "function") return rawInteraction(event);
  if ("t" in event) return DISPATCHES.includes(event.t) ? fields(event.d) : {};
  return event;
}

/** A command with its options, as Discord shows them: `weather city:Bergen`. */
function asTyped(option: unknown): string {
  const { name, value, options } = fields(option);
  return value === undefined ? [name, ...list(options).map(asTyped)].join(" ") : `${name}:${value}`;
}

function textOfAction({ type, data, emoji, user_id }: Fields): string | undefined {
  if (user_id) return text(fields(emoji).name);
  if (!isFields(data)) return undefined;
  if (type === COMMAND) return `/${asTyped(data)}`;
  return type === COMPONENT ? list(data.values).join(", ") || text(data.custom_id) : undefined;
}

export function readAction(given: unknown): Trigger | undefined {
  // An interaction's token lets anyone post as the bot, and the daemon has no use for it.
  const { token: _token, ...event } = rawAction(given);
  const said = textOfAction(event);
  if (!said) return undefined;
  const channel = text(event.channel_id) ?? text(fields(event.channel).id);
  if (!channel) throw new TypeError("this action is in no channel, so no conversation can hold it");
  return actionTrigger(event, channel, event.user_id ?? fields(fields(event.member).user ?? event.user).id, said);
}
