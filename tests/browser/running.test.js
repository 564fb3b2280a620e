// Running the daemon: trouble, missed mentions and the quota.

import assert from "node:assert/strict";
import { begin, numbered, sync } from "./support/bot.js";
import { eventually, follow, link, openWithNames, testsOf } from "./support/browser.js";
import { startDaemon } from "./support/programs.js";
import { assertInView, assertShows, rows, texts } from "./support/reading.js";
import { BOT, HOUR_MS } from "./support/slack.js";

const test = testsOf(() => startDaemon({ sync: 'poll_interval = "200ms"\nretry_backoff = "10ms"' }));
const ALL_IS_WELL = /has acknowledged every mention/;
const SINCE_AND_NEXT = /Failing since \d{4}-.* UTC, next try at \d{4}-.* UTC/;

const trouble = (page) => page.locator(".trouble > li");
const mentions = (page) => texts(page, ".missed a.snippet");
const main = (page) => page.locator("main").innerText();

test("a weekend's missed mentions are all listed, and each leads to its message", async ({ page, site }) => {
  const talk = site.slack.thread("C0OPS", "U0INES", `<@${BOT}> long ago`, { agoMs: 20 * 24 * HOUR_MS });
  const questions = numbered("question", 60);
  for (const question of questions) talk.reply("U0KOFI", `<@${BOT}> ${question}`, { agoMs: 60 * HOUR_MS });
  await sync(site, talk);

  await follow(link(page, "Threads"));
  const newest = await mentions(page);
  await follow(link(page, "Older"));
  assert.deepEqual(
    [...newest, ...(await mentions(page))].toReversed(),
    questions.map((text) => `@Mender ${text}`),
  );

  await follow(link(page, "1 day"));
  assert.match(await main(page), ALL_IS_WELL);
  await follow(link(page, "30 days"));
  await follow(link(page, "Older"));
  assert.equal((await mentions(page)).at(-1), "@Mender long ago");

  await follow(link(page, "@Mender question 9"));
  await assertShows(page.locator(".hit"), "@Mender question 9");
  await assertInView(page.locator(".hit"));

  await (await begin(site, talk)).answer("I am back.");
  await follow(link(page, "Threads"));
  assert.match(await main(page), ALL_IS_WELL);
});

test("a bot that is removed from a channel is trouble, until it is invited back", async ({ page, site }) => {
  const talk = site.slack.thread("C0OPS", "U0INES", "The disk is full");
  await sync(site, talk);
  for (const text of numbered("topic", 4)) await sync(site, site.slack.thread("C0OPS", "U0INES", text));
  await sync(site, site.slack.thread("C0FOOD", "U0MIKA", "Lunch at noon?"));
  await openWithNames(page, "/threads");
  assert.match(await main(page), ALL_IS_WELL);

  site.slack.refusals.set("C0OPS", "not_in_channel");
  talk.reply("U0KOFI", `<@${BOT}> are you there?`);
  await eventually(page, async () => assert.match((await trouble(page).allInnerTexts()).join(), /The channel #ops/));
  assert.equal((await texts(page, "h2"))[0], "Trouble");
  const [channel, ...threads] = await trouble(page).allInnerTexts();
  assert.match(channel, /invite the bot/);
  assert.match(channel, SINCE_AND_NEXT);
  assert.doesNotMatch(threads.join(), /#food/);
  assert.doesNotMatch(await main(page), ALL_IS_WELL);
  assert.match(await main(page), /\d conversations could not be read/);

  site.slack.refusals.clear();
  await eventually(page, async () => {
    assert.deepEqual(await trouble(page).allInnerTexts(), []);
    assert.deepEqual(await mentions(page), ["@Mender are you there?"]);
  });
  assert.doesNotMatch(await main(page), /could not be read/);
});

test("a revoked token is trouble of its account, with the cure and since when", async ({ page, site }) => {
  await sync(site, site.slack.thread("C0OPS", "U0INES", "The disk is full"));
  site.slack.refusals.set("*", "token_revoked");

  await follow(link(page, "Threads"));
  await eventually(page, async () =>
    assert.match((await trouble(page).allInnerTexts())[0], /The account slack@default/),
  );
  assert.match(await trouble(page).first().innerText(), /replace .*SLACK_BOT_TOKEN.*Failing since/s);
  assert.doesNotMatch(await main(page), ALL_IS_WELL);
});

test("a thread that cannot be read is trouble, and the others are not", async ({ page, site }) => {
  const gone = site.slack.thread("C0OPS", "U0INES", "The disk is full");
  await sync(site, gone);
  await sync(site, site.slack.thread("C0OPS", "U0MIKA", "Lunch at noon?"));
  site.slack.delete(gone.root);
  await sync(site, gone);

  await follow(link(page, "Threads"));
  await assertShows(trouble(page), "its root may be deleted");
  assert.match(await trouble(page).innerText(), SINCE_AND_NEXT);
});

test("a session that was just reset is no trouble", async ({ page, site }) => {
  const talk = site.slack.thread("C0OPS", "U0INES", "The disk is full");
  await sync(site, talk);
  await site.call("sessions.reset", { sessionKey: talk.thread });

  await openWithNames(page, "/threads");
  await assertShows(rows(page).filter({ hasText: "#ops" }), "The disk is full");
  assert.doesNotMatch(await main(page), /Trouble|start the daemon/);
  await eventually(page, async () => assert.match(await main(page), ALL_IS_WELL));
});

test("the quota shows the requests of the last minute", async ({ page, site }) => {
  const talk = site.slack.thread("C0OPS", "U0INES", "The disk is full");
  for (const _ of Array(3)) await sync(site, talk);

  await follow(link(page, "Threads"));
  const row = rows(page).filter({ hasText: "slack@default conversations.replies" });
  const [used, limit] = await row.getByRole("meter").evaluate((meter) => [meter.value, meter.max]);
  assert.ok(used >= 3 && limit === 6000, `${used} of ${limit}`);
  await assertShows(row, `${used} of 6000`);
});
