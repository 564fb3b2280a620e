// Running the daemon: trouble, missed mentions and the quota.

import assert from "node:assert/strict";
import { begin, numbered, sync } from "./support/bot.js";
import { eventually, follow, link, openLastTurn, openWithNames, testsOf } from "./support/browser.js";
import { startDaemon } from "./support/programs.js";
import { assertInView, assertShows, rows, texts } from "./support/reading.js";
import { BOT, HOUR_MS } from "./support/slack.js";

const test = testsOf(() => startDaemon({ sync: 'poll_interval = "200ms"\nretry_backoff = "10ms"' }));
const NONE_FOUND = /None was found/;
const MAY_BE_MORE = /There may be more, since \d+ conversations? could not be read/;
const SINCE_AND_NEXT = /Failing since \d{4}-.* UTC, next try at \d{4}-.* UTC/;

const trouble = (page) => page.locator(".trouble > li");
const mentions = (page) => texts(page, ".missed a.snippet");
const main = (page) => page.locator("main").innerText();

test("a weekend's missed mentions are all listed, and each leads to its message", async ({ page, site }) => {
  const talk = await site.slack.thread("C0OPS", "U0INES", `<@${BOT}> long ago`, { agoMs: 20 * 24 * HOUR_MS });
  const questions = numbered("question", 60);
  for (const question of questions) await talk.reply("U0KOFI", `<@${BOT}> ${question}`, { agoMs: 60 * HOUR_MS });
  await sync(site, talk);

  await follow(link(page, "Threads"));
  const newest = await mentions(page);
  await follow(link(page, "Older"));
  assert.deepEqual(
    [...newest, ...(await mentions(page))].toReversed(),
    questions.map((text) => `@Mender ${text}`),
  );

  await follow(link(page, "1 day"));
  assert.match(await main(page), NONE_FOUND);
  await follow(link(page, "30 days"));
  await follow(link(page, "Older"));
  assert.equal((await mentions(page)).at(-1), "@Mender long ago");

  await follow(link(page, "@Mender question 9"));
  await assertShows(page.locator(".hit"), "@Mender question 9");
  await assertInView(page.locator(".hit"));

  await (await begin(site, talk)).answer("I am back.");
  await follow(link(page, "Threads"));
  assert.match(await main(page), NONE_FOUND);
});

test("a bot that is removed from a channel is trouble, until it is invited back", async ({ page, site }) => {
  const talk = await site.slack.thread("C0OPS", "U0INES", "The disk is full");
  await sync(site, talk);
  for (const text of numbered("topic", 4)) await sync(site, await site.slack.thread("C0OPS", "U0INES", text));
  await sync(site, await site.slack.thread("C0FOOD", "U0MIKA", "Lunch at noon?"));
  await openWithNames(page, "/threads");
  assert.doesNotMatch(await main(page), MAY_BE_MORE);

  await site.slack.refuse("not_in_channel", "C0OPS");
  await talk.reply("U0KOFI", `<@${BOT}> are you there?`);
  await eventually(page, async () => assert.match((await trouble(page).allInnerTexts()).join(), /The channel #ops/));
  assert.match((await texts(page, "h2"))[0], /^Trouble/);
  const [channel, ...threads] = await trouble(page).allInnerTexts();
  assert.match(channel, /invite the bot/);
  assert.match(channel, SINCE_AND_NEXT);
  assert.doesNotMatch(threads.join(), /#food/);
  assert.match(await main(page), MAY_BE_MORE);

  await site.slack.heal();
  await eventually(page, async () => {
    assert.deepEqual(await trouble(page).allInnerTexts(), []);
    assert.deepEqual(await mentions(page), ["@Mender are you there?"]);
  });
  assert.doesNotMatch(await main(page), /could not be read/);
});

test("a revoked token is trouble of its account, with the cure and since when", async ({ page, site }) => {
  await sync(site, await site.slack.thread("C0OPS", "U0INES", "The disk is full"));
  await site.slack.refuse("token_revoked");

  await follow(link(page, "Threads"));
  // The page's parts are read at once, so the refusal can come between two of them.
  await eventually(page, async () => {
    assert.match((await trouble(page).allInnerTexts())[0], /The account slack@default/);
    assert.match(await main(page), MAY_BE_MORE);
  });
  assert.match(await trouble(page).first().innerText(), /replace .*SLACK_BOT_TOKEN.*Failing since/s);
});

test("a thread that cannot be read is trouble, and the others are not", async ({ page, site }) => {
  const lost = await site.slack.thread("C0OPS", "U0INES", "The disk is full");
  await sync(site, lost);
  await sync(site, await site.slack.thread("C0FOOD", "U0MIKA", "Lunch at noon?"));
  await site.slack.refuse("not_in_channel", "C0OPS");
  await sync(site, lost);

  await follow(link(page, "Threads"));
  assert.deepEqual(await texts(page, ".trouble a.title"), ["The disk is full"]);
  assert.match(await trouble(page).last().innerText(), SINCE_AND_NEXT);
});

test("a deleted thread is no trouble", async ({ page, site }) => {
  const gone = await site.slack.thread("C0OPS", "U0INES", "The disk is full");
  await sync(site, gone);
  await sync(site, await site.slack.thread("C0OPS", "U0MIKA", "Lunch at noon?"));
  await site.slack.delete(gone.root);
  assert.equal((await sync(site, gone)).reason.code, "not_found");

  await follow(link(page, "Threads"));
  assert.deepEqual(await trouble(page).allInnerTexts(), []);
  assert.equal(await page.getByText("no longer read").count(), 1);
});

test("an account's trouble clears when the account is removed", async ({ page, site }) => {
  const account = { platform: "slack", name: "guest" };
  await site.call("accounts.put", { ...account, token: "xoxb-made-up", baseUrl: site.partner.url });
  const talk = await site.partner.thread("C0SHARED", "U0OMAR", "Hello");
  const thread = talk.thread.replace("slack:", "slack@guest:");
  await sync(site, { thread });
  await site.partner.refuse("token_revoked");
  await site.call("turn.begin", { thread });
  await follow(link(page, "Threads"));
  assert.match(await main(page), /The account slack@guest.*The token was refused: 1 turn/s);

  await site.call("accounts.remove", account);
  await page.reload();
  assert.doesNotMatch(await main(page), /Trouble|token_revoked|could not be read/);
});

test("120 failing threads are all counted, and all can be reached", async ({ page, site }) => {
  const [topics, talks] = [numbered("topic", 120), []];
  for (const topic of topics) talks.push(await site.slack.thread("C0OPS", "U0INES", topic));
  for (const talk of talks) await sync(site, talk);
  await site.slack.refuse("not_in_channel", "C0OPS");
  for (const talk of talks) await sync(site, talk);

  await follow(link(page, "Threads"));
  assert.equal((await texts(page, "h2"))[0], "Trouble 120 failing threads");
  await page.getByText("115 more failing threads").click();
  const listed = await texts(page, ".trouble a.title");
  while (await link(page, "Next").count()) {
    await follow(link(page, "Next").first());
    listed.push(...(await texts(page, ".trouble a.title")));
  }
  assert.deepEqual(listed.toSorted(), topics.toSorted());
});

test("a 429 shows as a pause, and its turns stay listed by cause once it is over", async ({ page, site }) => {
  const talk = await site.slack.thread("C0OPS", "U0INES", "The disk is full");
  const lunch = await site.slack.thread("C0FOOD", "U0MIKA", "Lunch at noon?");
  await sync(site, talk);
  await site.slack.refuse("not_in_channel", "C0FOOD");
  await begin(site, lunch);
  await site.slack.limitRate(8000);
  const questions = numbered("question", 6);
  for (const question of questions) {
    const event = site.slack.eventOf(await talk.reply("U0KOFI", question));
    await (await begin(site, talk, { platform: "slack", event, format: "anthropic" })).answer("No idea.");
  }

  await follow(link(page, "Threads"));
  assert.match(await trouble(page).first().innerText(), /has paused slack@default.*conversations.replies.*until/s);
  const quota = page.locator(".quotas > li", { hasText: "slack@default conversations.replies" });
  await assertShows(quota, "paused by the platform");
  assert.equal(await quota.getByRole("meter").count(), 0);

  await site.slack.heal();
  await eventually(page, async () => assert.doesNotMatch(await main(page), /paused/));
  assert.deepEqual(await texts(page, ".cause > summary"), [
    "The rate limit was reached: 6 turns",
    "The bot may not read the conversation: 1 turn",
  ]);
  await page.getByText("The rate limit was reached").click();
  assert.deepEqual(
    await texts(page, ".cause[open] a.snippet"),
    questions.map((question) => `Kofi ${question}`).toReversed(),
  );
  await follow(link(page, "Kofi question 5"));
  await assertShows(page.locator(".hit"), "question 5");
  await openLastTurn(page);
  await assertShows(page.getByRole("alert"), "rate_limited");
});

test("missed mentions say what was not looked at, and a full search finds the rest", async ({ page, site }) => {
  await site.slack.thread("C0FOOD", "U0MIKA", `<@${BOT}> where is lunch?`);

  await follow(link(page, "Threads"));
  assert.match(await page.locator(".coverage").innerText(), /None was found.*Other channels.* were not/s);

  await follow(link(page, "Look in every conversation"));
  await eventually(page, () => assertShows(page.locator(".coverage"), "Every conversation"));
  assert.deepEqual(await mentions(page), ["@Mender where is lunch?"]);
  assert.match(await page.locator(".coverage").innerText(), /Not covered: .*follow_for/);
});

test("a session that was just reset is no trouble", async ({ page, site }) => {
  const talk = await site.slack.thread("C0OPS", "U0INES", "The disk is full");
  await sync(site, talk);
  await site.call("sessions.reset", { sessionKey: talk.thread });

  await openWithNames(page, "/threads");
  await assertShows(rows(page).filter({ hasText: "#ops" }), "The disk is full");
  assert.doesNotMatch(await main(page), /Trouble|start the daemon/);
  await eventually(page, async () => assert.doesNotMatch(await main(page), MAY_BE_MORE));
});

test("the quota shows the requests of the last minute", async ({ page, site }) => {
  const talk = await site.slack.thread("C0OPS", "U0INES", "The disk is full");
  for (const _ of Array(3)) await sync(site, talk);

  await follow(link(page, "Threads"));
  const row = rows(page).filter({ hasText: "slack@default conversations.replies" });
  const [used, limit] = await row.getByRole("meter").evaluate((meter) => [meter.value, meter.max]);
  assert.ok(used >= 3 && limit === 6000, `${used} of ${limit}`);
  await assertShows(row, `${used} of 6000`);
});
