import assert from "node:assert/strict";
import { test } from "node:test";
import { threadOf } from "../src/names.js";

const slack = {
  channelId: "slack",
  accountId: "default",
  conversationId: "channel:C01",
  threadId: "100.1",
  sessionKey: "agent:main:slack:channel:c01:thread:100.1",
};
const discord = {
  channelId: "discord",
  conversationId: "channel:900",
  threadId: "900",
  sessionKey: "agent:main:discord:channel:900",
};

for (const [place, message, thread] of [
  ["a Slack thread", slack, "slack:C01:100.1"],
  ["a Slack thread with its team", { ...slack, conversationId: "team:T01:channel:C01" }, "slack:C01:100.1"],
  ["a second Slack account", { ...slack, accountId: "acme" }, "slack@acme:C01:100.1"],
  ["a Discord thread", discord, "discord:900"],
  ["a second Discord account", { ...discord, accountId: "acme" }, "discord@acme:900"],
  ["a Slack DM", { ...slack, conversationId: "user:U01" }, undefined],
  ["a Discord channel", { ...discord, threadId: undefined }, undefined],
  ["a thread in its channel's session", { ...slack, sessionKey: "agent:main:slack:channel:c01" }, undefined],
  ["another platform", { ...slack, channelId: "telegram" }, undefined],
]) {
  test(`${place} is ${thread ?? "left alone"}`, () => {
    assert.equal(threadOf(message, message), thread);
  });
}
