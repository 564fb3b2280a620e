// "Why did it answer that?"

import assert from "node:assert/strict";
import { begin, numbered, sync } from "./support/bot.js";
import { follow, link, openLastTurn, openSession, testsOf } from "./support/browser.js";
import { startDaemon } from "./support/programs.js";
import { assertInView, assertShows, outline, texts } from "./support/reading.js";

const test = testsOf(startDaemon);

const fact = (page, name) => page.locator(`dt:text-is("${name}") + dd`).innerText();
const listed = (page, name) => page.locator(`h2:has-text("${name}") + ul a.snippet`);
const prompt = async (page) => (await texts(page, ".prompt")).join("\n");

test("a message is pending until a turn has had it, and stays marked for the turn that lacked it", async ({
  page,
  site,
}) => {
  const talk = await site.slack.thread("C0OPS", "U0INES", "Shall I restart it?");
  const early = await begin(site, talk, { trigger: talk.root });
  await talk.reply("U0KOFI", "Do not restart it.");
  await early.answer("Yes.");
  await sync(site, talk);
  const first = ["Turn, without 1 message above", "Mender, our bot, saved by the bot"];

  await openSession(page, talk.thread);
  assert.deepEqual(await outline(page), [
    "Ines, read from Slack",
    "Kofi, read from Slack, not given to the turn below, new to the bot",
    ...first,
  ]);

  await (await begin(site, talk, { trigger: await talk.reply("U0INES", "Sure?") })).answer("No, wait.");
  await page.reload();
  const second = ["Ines, read from Slack", "Turn", "Mender, our bot, saved by the bot"];
  assert.deepEqual(await outline(page), [
    "Ines, read from Slack",
    "Kofi, read from Slack, not given to the turn below",
    ...first,
    ...second,
  ]);

  await openLastTurn(page);
  assert.match(await prompt(page), /Do not restart it/);
  await follow(listed(page, "Woken by"));
  await assertShows(page.locator(".hit"), "Sure?");
});

test("a turn with no recorded answer is marked, and shows the bot's note", async ({ page, site }) => {
  const talk = await site.slack.thread("C0OPS", "U0INES", "The disk is full.");
  const turn = await begin(site, talk, { trigger: await talk.reply("U0KOFI", "Any idea?") });
  await turn.commit({ meta: { model: "small-1" } });

  await openSession(page, talk.thread);
  assert.deepEqual(await outline(page), ["Ines, read from Slack", "Kofi, read from Slack", "Turn, no answer recorded"]);
  await openLastTurn(page);
  assert.match(await prompt(page), /The disk is full/);
  assert.equal(await fact(page, "Read of the thread"), "complete");
  await assertShows(page.locator("main"), '"model": "small-1"');
});

test("a turn lists what was omitted for lack of room", async ({ page, site }) => {
  const talk = await site.slack.thread("C0OPS", "U0INES", "The logs:");
  const logs = numbered("log", 12);
  for (const log of logs) await talk.reply("U0KOFI", `${log} ${"x".repeat(300)}`);
  await (await begin(site, talk, { maxChars: 2000 })).answer("Read.");

  await openSession(page, talk.thread);
  const mark = await page.locator(".turn").innerText();
  await openLastTurn(page);
  const given = await prompt(page);
  const lacking = logs.filter((log) => !given.includes(`${log} `));
  const omitted = await listed(page, "What it lacked").allInnerTexts();

  assert.ok(lacking.length > 0 && lacking.length < logs.length, given);
  assert.deepEqual(
    omitted.map((text) => text.match(/log \d+/)[0]),
    lacking,
  );
  assert.ok(mark.includes(`no room for ${lacking.length} messages`), mark);
});

test("a turn keeps the words that it was given, and lists what was edited since", async ({ page, site }) => {
  const talk = await site.slack.thread("C0OPS", "U0INES", "Deploy on Monday.");
  await (await begin(site, talk, { format: "anthropic" })).answer("Monday it is.");
  await site.slack.edit(talk.root, "Deploy on Friday.");
  await sync(site, talk);

  await openSession(page, talk.thread);
  await openLastTurn(page);
  assert.match(await prompt(page), /Deploy on Monday/);
  await assertShows(listed(page, "Edited or deleted since"), "Deploy on Friday.");
});

test("after many long turns, all that the model lacked is counted, and listed in pages below the prompt", async ({
  page,
  site,
}) => {
  const talk = await site.slack.thread("C0OPS", "U0INES", "A long talk");
  const said = [];
  for (const round of numbered("round", 45)) {
    const [question, answer] = [`${round} asked`, `${round} answered`];
    const trigger = await talk.reply("U0KOFI", `${question} ${"x".repeat(4000)}`);
    await (await begin(site, talk, { trigger, format: "anthropic" })).answer(`${answer} ${"y".repeat(4000)}`);
    said.push(question, answer);
  }

  await openSession(page, talk.thread);
  const mark = await page.locator(".turn").last().innerText();
  await openLastTurn(page);
  const given = await prompt(page);
  const lacking = said.slice(0, -1).filter((words) => !given.includes(words));
  assert.ok(lacking.length > 50, `${lacking.length} are more than a page`);
  assert.ok(mark.includes(`no room for ${lacking.length} messages`), mark);
  assert.equal(await fact(page, "No room"), String(lacking.length));
  assert.deepEqual((await texts(page, "h2")).slice(-2), ["The conversation", `What it lacked ${lacking.length}`]);

  const firstPage = await listed(page, "What it lacked").allInnerTexts();
  await follow(link(page, "Next"));
  await assertInView(page.locator("#lacked"));
  assert.deepEqual(
    [...firstPage, ...(await listed(page, "What it lacked").allInnerTexts())].map(
      (text) => text.match(/round \d+ \w+/)[0],
    ),
    lacking,
  );
});

test("an edit after a reset counts as changed since, and marks what woke the bot", async ({ page, site }) => {
  const talk = await site.slack.thread("C0OPS", "U0INES", "The deploy");
  const trigger = await talk.reply("U0KOFI", "Is it on Monday?");
  await (await begin(site, talk, { trigger, format: "anthropic" })).answer("Yes.");
  await site.call("sessions.reset", { sessionKey: talk.thread });
  await site.slack.edit(trigger, "Is it on Friday?");
  await sync(site, talk);

  await openSession(page, talk.thread, { family: 1 });
  await openLastTurn(page);
  assert.equal(await fact(page, "Changed since"), "1");
  assert.equal(await listed(page, "Woken by").innerText(), "Kofi edited since the turn Is it on Friday?");
  assert.match(await prompt(page), /Is it on Monday/);
});

test("a summary stands above the transcript, and in the prompt of the turn that had it", async ({ page, site }) => {
  const talk = await site.slack.thread("C0OPS", "U0INES", "The logs:");
  for (const log of numbered("log", 12)) await talk.reply("U0KOFI", `${log} ${"x".repeat(300)}`);
  const ask = async (text) => {
    const trigger = await talk.reply("U0INES", text);
    await (await begin(site, talk, { trigger, format: "anthropic", maxChars: 2000 })).answer("Read.");
  };
  await ask("Seen them?");
  const { summaryId } = await site.call("summary.begin", { sessionKey: talk.thread });
  await site.call("summary.commit", { sessionKey: talk.thread, summaryId, text: "Kofi pasted logs." });
  await ask("And now?");

  await openSession(page, talk.thread);
  await page.getByText("The summary that the model gets").click();
  await assertShows(page.locator(".summary"), "Kofi pasted logs.");
  await openLastTurn(page);
  assert.match(await prompt(page), /<summary>\s*Kofi pasted logs/);
});

test("while reads fail, an event's message is unconfirmed, and the turn later lists what it lacked", async ({
  page,
  site,
}) => {
  const talk = await site.slack.thread("C0OPS", "U0INES", "The replica lags");
  await sync(site, talk);
  await talk.reply("U0MIKA", "Do not restart it.");
  const event = site.slack.eventOf(await talk.reply("U0KOFI", "Shall I restart it?"));
  await site.slack.refuse("not_in_channel", "C0OPS");
  await (await begin(site, talk, { platform: "slack", event, format: "anthropic" })).answer("Yes.");

  await openSession(page, talk.thread);
  assert.equal((await outline(page))[1], "Kofi, not yet confirmed by Slack");

  await site.slack.heal();
  await sync(site, talk);
  await page.reload();
  assert.deepEqual((await outline(page)).slice(2, 4), [
    "Kofi, read from Slack",
    "Turn, read failed, without 1 message above",
  ]);
  await openLastTurn(page);
  assert.equal(await fact(page, "Too late or not read"), "1");
  await assertShows(listed(page, "What it lacked"), "Do not restart it.");
});

test("a turn whose read failed says so, and why", async ({ page, site }) => {
  const talk = await site.slack.thread("C0OPS", "U0INES", "Hello");
  await sync(site, talk);
  await site.slack.refuse("not_in_channel", "C0OPS");
  await (await begin(site, talk)).answer("Hi.");

  await openSession(page, talk.thread);
  await assertShows(page.locator(".turn"), "read failed");
  await openLastTurn(page);
  assert.equal(await fact(page, "Read of the thread"), "failed");
  await assertShows(page.getByRole("alert"), "invite the bot");
});

test("the turns of a deleted session still open from its archive, and lead back", async ({ page, site }) => {
  const talk = await site.slack.thread("C0OPS", "U0INES", "The disk is full.");
  await (await begin(site, talk, { trigger: await talk.reply("U0KOFI", "Any idea?") })).answer("Rotate the logs.");
  await site.call("sessions.delete", { sessionKey: talk.thread });

  await follow(link(page, "Archives"));
  await follow(page.locator("a.title"));
  await openLastTurn(page);
  assert.match(await prompt(page), /The disk is full/);
  await follow(listed(page, "Answer"));
  assert.deepEqual(await texts(page, ".hit .content"), ["Rotate the logs."]);
});
