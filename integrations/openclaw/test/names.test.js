import assert from "node:assert/strict";
import { test } from "node:test";
import { namesOf, placeOf } from "../src/names.js";

const slack = {
  channelId: "slack",
  accountId: "default",
  conversationId: "channel:C01",
  messageId: "101.1",
  sessionKey: "agent:main:slack:channel:c01",
};
const slackThread = { ...slack, threadId: "100.1", sessionKey: `${slack.sessionKey}:thread:100.1` };
const discord = { channelId: "discord", conversationId: "channel:900", sessionKey: "agent:main:discord:channel:900" };
const discordThread = { ...discord, threadId: "900" };

for (const [where, message, thread] of [
  ["a Slack thread", slackThread, "slack:C01:100.1"],
  ["a Slack thread with its team", { ...slackThread, conversationId: "team:T01:channel:C01" }, "slack:C01:100.1"],
  ["a second Slack account", { ...slackThread, accountId: "acme" }, "slack@acme:C01:100.1"],
  ["a message that OpenClaw starts a thread's session on", { ...slackThread, messageId: "100.1" }, "slack:C01:100.1"],
  ["a Slack channel", slack, "slack:C01"],
  ["a top-level message that names itself", { ...slack, threadId: "101.1", replyToId: "101.1" }, "slack:C01"],
  ["a Slack group DM", { ...slack, conversationId: "channel:G01", sessionKey: "agent:a:slack:group:g01" }, "slack:G01"],
  ["a Discord thread", discordThread, "discord:900"],
  ["a second Discord account", { ...discordThread, accountId: "acme" }, "discord@acme:900"],
  ["a Discord channel", discord, "discord:900"],
  ["a reply in a Discord channel", { ...discord, replyToId: "800" }, "discord:900"],
  ["a thread in its channel's session", { ...slackThread, sessionKey: slack.sessionKey }, undefined],
  ["a channel in the main session", { ...slack, sessionKey: "agent:main:main" }, undefined],
  ["another platform", { ...slackThread, channelId: "telegram" }, undefined],
]) {
  test(`${where} is ${thread ?? "left alone"}`, () => {
    const place = placeOf(message, message);
    assert.deepEqual(place && namesOf(place), thread && { thread, sessionKey: `openclaw:${message.sessionKey}` });
  });
}
