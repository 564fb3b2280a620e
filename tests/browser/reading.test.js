// Reading a conversation: its text, its pictures, and what was deleted from it.

import assert from "node:assert/strict";
import { begin, record, sync } from "./support/bot.js";
import { filter, follow, link, openSession, search, testsOf } from "./support/browser.js";
import { PNG, PNG_SIZE } from "./support/chart.js";
import { startDaemon } from "./support/programs.js";
import { assertShows, decodedSize, rows, texts } from "./support/reading.js";
import { BOT } from "./support/slack.js";

const test = testsOf(startDaemon);
const image = (png) => ({
  type: "image",
  source: { type: "base64", media_type: "image/png", data: png.toString("base64") },
});

test("text is shown as it was typed, by a person or by the bot", async ({ page, site }) => {
  const typed = [
    "[ERROR]: timeout",
    "2*3*4",
    "__init__.py",
    "--- a/main.rs\n+++ b/main.rs\n- old\n+ new\n    indented",
    "3. third\n7. seventh",
    "# a comment\n---",
    String.raw`C:\temp\*.log and snake_case_name`,
    "rm *.log *.tmp",
    "SELECT * FROM a; SELECT * FROM b",
  ];
  const talk = site.slack.thread("C0OPS", "U0INES", typed[0]);
  for (const text of typed.slice(1)) talk.reply("U0INES", text);
  await sync(site, talk);
  await record(site, talk, typed);

  await openSession(page, talk.thread);
  assert.deepEqual(await texts(page, ".content"), [...typed, ...typed]);
});

test("what Slack formats is formatted, and a bare address is a link", async ({ page, site }) => {
  const text =
    "*bold* _slanted_ ~gone~ `a_b*c*`\n&gt; quoted\n```let x = *y*;\nx &lt; 2```\nSee https://wiki.example/a_b_c?d=1&amp;e=2.";
  const talk = site.slack.thread("C0OPS", "U0INES", text);
  await sync(site, talk);

  await openSession(page, talk.thread);
  const parts = {
    strong: "bold",
    em: "slanted",
    del: "gone",
    "p > code": "a_b*c*",
    blockquote: "quoted",
    pre: "let x = *y*;\nx < 2",
  };
  for (const [selector, expected] of Object.entries(parts))
    assert.deepEqual(await texts(page, `.content ${selector}`), [expected]);
  assert.equal(await page.locator(".content a").getAttribute("href"), "https://wiki.example/a_b_c?d=1&e=2");
});

test("a phone's screenshot is large enough to read, and opens at its full size", async ({ page, site }) => {
  await page.setViewportSize({ width: 1170, height: 2532 });
  const screenshot = await page.screenshot();
  await page.setViewportSize({ width: 1280, height: 720 });
  const talk = site.slack.thread("C0OPS", "U0INES", "Look");
  await record(site, talk, [[image(screenshot), image(PNG)]]);

  await openSession(page, talk.thread);
  const [tall, chart] = await page.locator(".content img").all();
  assert.deepEqual([await decodedSize(tall), await decodedSize(chart)], [[1170, 2532], PNG_SIZE]);
  assert.ok((await tall.boundingBox()).width >= 320, "it is about as wide as the phone");
  assert.ok(!(await page.content()).includes(";base64,"), "the page does not carry the pictures");
  assert.deepEqual(await (await follow(tall)).body(), screenshot);
});

/** Follows every link within the site, and gives the addresses whose HTML has `text`. */
async function crawl(page, starts, text) {
  const [seen, showing] = [new Set(starts), []];
  for (const path of seen) {
    const html = await (await page.request.get(path)).text();
    if (html.includes(text)) showing.push(path);
    for (const [, href] of html.matchAll(/<a [^>]*href="(\/[^"#]*)/g)) seen.add(href.replaceAll("&amp;", "&"));
  }
  return showing;
}

for (const [kind, params] of [
  ["context", {}],
  ["conversation", { format: "anthropic" }],
]) {
  test(`deleted text is on no page, though an archive and a turn's ${kind} held it`, async ({ page, site }) => {
    const talk = site.slack.thread("C0OPS", "U0INES", "Which password?");
    const secret = talk.reply("U0KOFI", `<@${BOT}> the password is hunter2`);
    const trigger = talk.reply("U0INES", "Is that password safe?");
    await (await begin(site, talk, { trigger, ...params })).answer("No.");
    await site.call("sessions.reset", { sessionKey: talk.thread });
    await sync(site, talk);
    const starts = ["/", "/search?q=password"];
    const before = await crawl(page, starts, "hunter2");
    for (const route of ["/session?", "/archive?", "/transcript?", "/turn?", "/search?", "/thread?", "/?"]) {
      assert.ok(
        before.some((path) => path.startsWith(route)),
        `${route} had it`,
      );
    }

    site.slack.delete(secret);
    await sync(site, talk);

    assert.deepEqual(await crawl(page, [...starts, ...before], "hunter2"), []);
    await search(page, "hunter2");
    await assertShows(page.locator(".empty"), "No matches");
    await page.goto("/");
    await filter(page, "hunter2");
    assert.equal(await rows(page).count(), 0);
  });
}

test("text that was deleted after a reset left it behind is gone from the archive and its title", async ({
  page,
  site,
}) => {
  const talk = site.slack.thread("C0OPS", BOT, "");
  const secret = talk.reply("U0KOFI", "hunter2");
  const after = talk.reply("U0INES", "Start again");
  await sync(site, talk);
  await site.call("sessions.reset", { sessionKey: talk.thread, after });
  await follow(link(page, "Archives"));
  await assertShows(page.locator("a.title"), "hunter2");

  site.slack.delete(secret);
  await sync(site, talk);

  assert.deepEqual(await crawl(page, ["/"], "hunter2"), []);
});
