// Reading a conversation: its text, its pictures, and what was deleted from it.

import assert from "node:assert/strict";
import { readdir, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { begin, record, sync } from "./support/bot.js";
import { filter, follow, link, openSession, search, testsOf } from "./support/browser.js";
import { PNG, PNG_SIZE } from "./support/chart.js";
import { addDiscord } from "./support/discord.js";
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
    "**/*.rs and src/**/*.py",
    "src/*.rs and lib/*.rs",
    "SELECT * FROM a; SELECT * FROM b",
  ];
  const talk = await site.slack.thread("C0OPS", "U0INES", typed[0]);
  for (const text of typed.slice(1)) await talk.reply("U0INES", text);
  await sync(site, talk);
  await record(site, talk, typed);

  await openSession(page, talk.thread);
  assert.deepEqual(await texts(page, ".content"), [...typed, ...typed]);
});

test("what Slack formats is formatted, and a bare address is a link", async ({ page, site }) => {
  const text =
    "*bold* _slanted_ ~gone~ `a_b*c*`\n&gt; quoted\n```let x = *y*;\nx &lt; 2```\nSee https://wiki.example/a_b_c?d=1&amp;e=2.";
  const talk = await site.slack.thread("C0OPS", "U0INES", text);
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

test("a fence keeps its code, and leaves the prose beside it", async ({ page, site }) => {
  const typed = [
    ["```c++\nint *a, *b;\n```", ["c++", "int *a, *b;"]],
    ["1. run\n   ```\n   a *b* c\n   ```\n2. done", ["1. run", "a *b* c", "2. done"]],
    ["try ```rm *.o\nmake``` and go on", ["try", "rm *.o\nmake", "and go on"]],
    ["````\n```js\na *b*\n```\n````", ["```js\na *b*\n```"]],
  ];
  const thread = await addDiscord(
    site,
    typed.map(([content]) => ({ content })),
  );

  await openSession(page, thread);
  const parts = (contents) => contents.map((content) => [...content.children].map((part) => part.textContent.trim()));
  assert.deepEqual(
    await page.locator(".content").evaluateAll(parts),
    typed.map(([, shown]) => shown),
  );
});

test("an alert's linked title is a link in the message, and plain words in lists", async ({ page, site }) => {
  const [title, address] = ["[FIRING:1] CPU is high", `https://alerts.example/${"x".repeat(200)}`];
  const attachments = [{ title, title_link: address }];
  const talk = await site.slack.thread("C0OPS", "U0OMAR", "", { bot_id: "B0ALERTS", attachments });
  await sync(site, talk);

  await page.reload();
  await follow(link(page, title));
  assert.equal(await link(page.locator(".content"), title).getAttribute("href"), address);
  await follow(link(page, "Explain the thread"));
  assert.deepEqual(await texts(page, "tbody td:nth-child(2)"), [title]);
});

test("a reply shows what it answers, and leads to it", async ({ page, site }) => {
  const messages = [{ content: "Is it down?" }, { content: "Lunch?" }, { content: "Yes", answers: 0 }];
  await openSession(page, await addDiscord(site, messages));

  assert.deepEqual(await texts(page, ".answers"), ["In answer to Mika: Is it down?"]);
  await follow(page.locator(".answers a"));
  assert.deepEqual(await texts(page, ".hit .content"), ["Is it down?"]);
});

test("being in a Slack thread does not make a message a reply", async ({ page, site }) => {
  const talk = await site.slack.thread("C0OPS", "U0INES", "The disk is full");
  await talk.reply("U0KOFI", "Again?");
  await sync(site, talk);

  await openSession(page, talk.thread);
  assert.deepEqual(await texts(page, ".answers, .content"), ["The disk is full", "Again?"]);
});

test("each day begins with its date", async ({ page, site }) => {
  const at = (day, hour) => ({ agoMs: Date.now() - Date.UTC(2026, 2, day, hour) });
  const talk = await site.slack.thread("C0OPS", "U0INES", "Morning", at(2, 9));
  await talk.reply("U0KOFI", "Evening", at(2, 21));
  await talk.reply("U0KOFI", "Next day", at(3, 9));
  await sync(site, talk);

  await openSession(page, talk.thread);
  assert.deepEqual(await texts(page, ".day, .content"), [
    "Monday, 2 March 2026",
    "Morning",
    "Evening",
    "Tuesday, 3 March 2026",
    "Next day",
  ]);
});

test("an erased message leaves a mark where it stood, and nothing else", async ({ page, site }) => {
  const talk = await site.slack.thread("C0OPS", "U0INES", "Who knows it?");
  await talk.reply("U0OMAR", "It is hunter2");
  await talk.reply("U0KOFI", "Thanks");
  await sync(site, talk);
  await site.call("users.erase", { platform: "slack", userId: "U0OMAR" });

  await openSession(page, talk.thread);
  assert.deepEqual(await texts(page, ".erased, .content"), ["Who knows it?", "1 erased message", "Thanks"]);
  assert.deepEqual(await crawl(page, ["/"], "hunter2"), []);
});

test("a transcript with a damaged line says so, and shows the rest", async ({ page, site }) => {
  const talk = await site.slack.thread("C0OPS", "U0INES", "Hello");
  for (const text of ["First", "Second", "Third"]) await record(site, talk, [text]);
  const [name] = (await readdir(site.transcripts)).filter((name) => name.endsWith(".jsonl"));
  const path = join(site.transcripts, name);
  await writeFile(path, (await readFile(path, "utf8")).replace(/Second.*/, ""));

  await openSession(page, talk.thread);
  await assertShows(page.getByRole("alert"), "1 line of the transcript cannot be read");
  assert.deepEqual(await texts(page, ".assistant .content"), ["First", "Third"]);
});

test("a phone's screenshot is large enough to read, and opens at its full size", async ({ page, site }) => {
  await page.setViewportSize({ width: 1170, height: 2532 });
  const screenshot = await page.screenshot();
  await page.setViewportSize({ width: 1280, height: 720 });
  const talk = await site.slack.thread("C0OPS", "U0INES", "Look");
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
    const talk = await site.slack.thread("C0OPS", "U0INES", "Which password?");
    const secret = await talk.reply("U0KOFI", `<@${BOT}> the password is hunter2`);
    const trigger = await talk.reply("U0INES", "Is that password safe?");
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

    await site.slack.delete(secret);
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
  const talk = await site.slack.thread("C0OPS", BOT, "");
  const secret = await talk.reply("U0KOFI", "hunter2");
  const after = await talk.reply("U0INES", "Start again");
  await sync(site, talk);
  await site.call("sessions.reset", { sessionKey: talk.thread, after });
  await follow(link(page, "Archives"));
  await assertShows(page.locator("a.title"), "hunter2");

  await site.slack.delete(secret);
  await sync(site, talk);

  assert.deepEqual(await crawl(page, ["/"], "hunter2"), []);
});
