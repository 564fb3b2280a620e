// "Why did it answer that?"

import assert from "node:assert/strict";
import { begin, numbered, sync } from "./support/bot.js";
import { follow, link, openSession, testsOf } from "./support/browser.js";
import { startDaemon } from "./support/programs.js";
import { assertShows, outline, texts } from "./support/reading.js";

const test = testsOf(startDaemon);

const openTurn = (page) => follow(link(page, "What the model was given"));
const fact = (page, name) => page.locator(`dt:text-is("${name}") + dd`).innerText();
const listed = (page, name) => page.locator(`h2:has-text("${name}") + ul a.snippet`);
const prompt = async (page) => (await texts(page, ".prompt")).join("\n");

test("a message is pending until a turn has had it, and stays marked for the turn that lacked it", async ({
  page,
  site,
}) => {
  const talk = site.slack.thread("C0OPS", "U0INES", "Shall I restart it?");
  const early = await begin(site, talk, { trigger: talk.root });
  talk.reply("U0KOFI", "Do not restart it.");
  await early.answer("Yes.");
  await sync(site, talk);
  const first = ["Turn, without 1 message above", "assistant, recorded"];

  await openSession(page, talk.thread);
  assert.deepEqual(await outline(page), [
    "Ines, adopted",
    "Kofi, adopted, not given to the turn below, pending",
    ...first,
  ]);

  await (await begin(site, talk, { trigger: talk.reply("U0INES", "Sure?") })).answer("No, wait.");
  await page.reload();
  const second = ["Ines, adopted", "Turn", "assistant, recorded"];
  assert.deepEqual(await outline(page), [
    "Ines, adopted",
    "Kofi, adopted, not given to the turn below",
    ...first,
    ...second,
  ]);

  await follow(link(page, "What the model was given").last());
  assert.match(await prompt(page), /Do not restart it/);
  await follow(listed(page, "Woken by"));
  await assertShows(page.locator(".hit"), "Sure?");
});

test("a turn with no recorded answer is marked, and shows the bot's note", async ({ page, site }) => {
  const talk = site.slack.thread("C0OPS", "U0INES", "The disk is full.");
  const turn = await begin(site, talk, { trigger: talk.reply("U0KOFI", "Any idea?") });
  await turn.commit({ meta: { model: "small-1" } });

  await openSession(page, talk.thread);
  assert.deepEqual(await outline(page), ["Ines, adopted", "Kofi, adopted", "Turn, no answer recorded"]);
  await openTurn(page);
  assert.match(await prompt(page), /The disk is full/);
  assert.equal(await fact(page, "Read of the thread"), "complete");
  await assertShows(page.locator("main"), '"model": "small-1"');
});

test("a turn lists what was omitted for lack of room", async ({ page, site }) => {
  const talk = site.slack.thread("C0OPS", "U0INES", "The logs:");
  const logs = numbered("log", 12);
  for (const log of logs) talk.reply("U0KOFI", `${log} ${"x".repeat(300)}`);
  await (await begin(site, talk, { maxChars: 2000 })).answer("Read.");

  await openSession(page, talk.thread);
  const mark = await page.locator(".turn").innerText();
  await openTurn(page);
  const given = await prompt(page);
  const lacking = logs.filter((log) => !given.includes(`${log} `));
  const omitted = await listed(page, "Omitted").allInnerTexts();

  assert.ok(lacking.length > 0 && lacking.length < logs.length, given);
  assert.deepEqual(
    omitted.map((text) => text.match(/log \d+/)[0]),
    lacking,
  );
  assert.ok(mark.includes(`${lacking.length} omitted`), mark);
});

test("a turn keeps the words that it was given, and lists what was edited since", async ({ page, site }) => {
  const talk = site.slack.thread("C0OPS", "U0INES", "Deploy on Monday.");
  await (await begin(site, talk, { format: "anthropic" })).answer("Monday it is.");
  site.slack.edit(talk.root, "Deploy on Friday.");
  await sync(site, talk);

  await openSession(page, talk.thread);
  await openTurn(page);
  assert.match(await prompt(page), /Deploy on Monday/);
  await assertShows(listed(page, "Edited or deleted since"), "Deploy on Friday.");
});

test("a turn whose read failed says so, and why", async ({ page, site }) => {
  const talk = site.slack.thread("C0OPS", "U0INES", "Hello");
  await sync(site, talk);
  site.slack.refusals.set("C0OPS", "not_in_channel");
  await (await begin(site, talk)).answer("Hi.");

  await openSession(page, talk.thread);
  await assertShows(page.locator(".turn"), "read failed");
  await openTurn(page);
  assert.equal(await fact(page, "Read of the thread"), "failed");
  await assertShows(page.getByRole("alert"), "invite the bot");
});

test("the turns of a deleted session still open from its archive, and lead back", async ({ page, site }) => {
  const talk = site.slack.thread("C0OPS", "U0INES", "The disk is full.");
  await (await begin(site, talk, { trigger: talk.reply("U0KOFI", "Any idea?") })).answer("Rotate the logs.");
  await site.call("sessions.delete", { sessionKey: talk.thread });

  await follow(link(page, "Archives"));
  await follow(page.locator("a.title"));
  await openTurn(page);
  assert.match(await prompt(page), /The disk is full/);
  await follow(listed(page, "Answer"));
  assert.deepEqual(await texts(page, ".hit .content"), ["Rotate the logs."]);
});
