// Finding a conversation: its names, the filter, search and Explain.

import assert from "node:assert/strict";
import { sync } from "./support/bot.js";
import { explain, filter, follow, link, search, submit, testsOf } from "./support/browser.js";
import { startDaemon } from "./support/programs.js";
import { assertShows, heading, rows, texts, verdicts } from "./support/reading.js";
import { HOUR_MS, permalink } from "./support/slack.js";

const [DISK, LUNCH] = ["The disk is full", "Lunch at noon?"];
const HELD = "in the session";

async function fill(site) {
  const disk = await site.slack.thread("C0OPS", "U0INES", DISK, { agoMs: 50 * HOUR_MS });
  const last = await disk.reply("U0KOFI", "It’s the *audit log* of <https://wiki.example/db|the database>\nagain", {
    agoMs: 49 * HOUR_MS,
  });
  const lunch = await site.slack.thread("C0FOOD", "U0MIKA", LUNCH);
  await lunch.reply("U0INES", `I'm full, and "busy" again`);
  // As in a first backfill, the older thread is written last.
  await sync(site, lunch);
  await sync(site, disk, { sessionKey: "ticket-7" });
  return { disk, last, lunch };
}

const test = testsOf(() => startDaemon({ fill }));

const replyLink = ({ disk, last }) => `${permalink("C0OPS", last)}?thread_ts=${disk.root}&cid=C0OPS`;
const appLink = ({ disk }) => `https://app.slack.com/client/T0ACME/C0OPS/thread/C0OPS-${disk.root}`;
const authors = (page) => texts(page, ".rows .author");

test("sessions, threads and archives have the channel, first line, people, last time and links", async ({
  page,
  site,
}) => {
  const minute = new Date(site.last * 1000).toISOString().slice(0, 16).replace("T", " ");
  const assertNamed = async (section) => {
    await follow(link(page, section));
    const row = rows(page).filter({ hasText: "#ops" });
    assert.deepEqual(
      await texts(row, ".title, .headline time, .people"),
      [DISK, `${minute} UTC`, "Ines, Kofi"],
      section,
    );
    const inSlack = new URL(await link(row, "Open in Slack").getAttribute("href"));
    assert.equal(inSlack.pathname, new URL(site.disk.link).pathname, section);
    await follow(link(row, DISK));
    assert.equal(await heading(page), DISK, section);
  };

  await assertNamed("Sessions");
  await assertNamed("Threads");
  await site.call("sessions.reset", { sessionKey: "ticket-7", after: site.last });
  await assertNamed("Archives");
  await assertNamed("Sessions");
});

test("a hit has its author, channel and conversation, and no markup", async ({ page }) => {
  await search(page, "audit");

  assert.deepEqual(await texts(page, ".rows :is(.author, .channel)"), ["Kofi", "#ops"]);
  assert.doesNotMatch(await page.locator("a.snippet").innerText(), /\*|\]\(/);
  assert.ok(await link(page, "Open in Slack").isVisible());
  await follow(link(page, DISK));
  assert.equal(await heading(page), DISK);
});

test("the filter takes words, a person, a key or a pasted link", async ({ page, site }) => {
  for (const [text, titles] of [
    ["FULL disk", [DISK]],
    ["database audit", [DISK]],
    ["kofi", [DISK]],
    ["@Kofi", [DISK]],
    ["U0MIKA", [LUNCH]],
    ["C0FOOD", [LUNCH]],
    ["Ines", [LUNCH, DISK]],
    ["ticket-7", [DISK]],
    [` ${site.lunch.link} `, [LUNCH]],
    [appLink(site), [DISK]],
  ]) {
    await filter(page, text);
    assert.deepEqual((await texts(page, "a.title")).toSorted(), titles, text);
  }
});

test("a phrase is found as a reader sees it, and highlighted", async ({ page }) => {
  for (const [phrase, author] of [
    ["  disk is full ", "Ines"],
    ['"disk is full"', "Ines"],
    ["“disk is full”", "Ines"],
    ['and "busy" again', "Ines"],
    ["it's the", "Kofi"],
    ["I’m full", "Ines"],
    ["the audit log of", "Kofi"],
    ["of the database", "Kofi"],
    ["database again", "Kofi"],
  ]) {
    await search(page, phrase);
    assert.deepEqual(await authors(page), [author], phrase);
    assert.ok(await page.locator("mark").count(), phrase);
  }
});

test("a search takes words in any order, an author and a session", async ({ page, site }) => {
  await search(page, "database audit");
  await assertShows(page.locator(".empty"), "No matches");
  await page.getByLabel("Match").selectOption("In any order");
  await submit(page, "Search", {});
  assert.deepEqual(await texts(page, "mark"), ["audit", "database"]);

  for (const [fields, expected] of [
    [{}, ["Ines", "Kofi"]],
    [{ Author: "kofi" }, ["Kofi"]],
    [{ Author: "U0INES" }, ["Ines"]],
    [{ Session: "ticket-7" }, ["Kofi"]],
    [{ Session: site.lunch.link }, ["Ines"]],
    [{ Session: replyLink(site) }, ["Kofi"]],
  ]) {
    await search(page, "again", fields);
    assert.deepEqual((await authors(page)).toSorted(), expected, JSON.stringify(fields));
  }

  await follow(link(page, DISK));
  await follow(link(page, "Search in it"));
  await submit(page, "Search", { Text: "full" });
  assert.deepEqual(await texts(page, "a.snippet"), [DISK]);
});

test("explain takes any link to a thread, and uses the session that holds it", async ({ page, site }) => {
  for (const pasted of [site.disk.link, replyLink(site), appLink(site), `<${site.disk.link}>`]) {
    await explain(page, pasted);
    assert.deepEqual(await verdicts(page), [HELD, HELD], pasted);
  }
  await follow(link(page, "Session"));
  await assertShows(page.locator(".hint.key"), "ticket-7");
});

test("explain finds the named account that a link belongs to", async ({ page, site }) => {
  const talk = await site.partner.thread("C0SHARED", "U0OMAR", "Hello from the other workspace");
  const thread = talk.thread.replace("slack:", "slack@partner:");

  await explain(page, talk.link);
  assert.deepEqual(await verdicts(page), ["will be taken"]);

  await sync(site, { thread });
  for (const pasted of [talk.link, thread]) {
    await explain(page, pasted);
    assert.deepEqual(await verdicts(page), [HELD], pasted);
  }
});

test("the filter takes a description: a word, a person without accents, a channel and a date", async ({
  page,
  site,
}) => {
  const other = await site.slack.thread("C0FOOD", "U0ZOE", "My disk has the menu");
  await other.reply("U0KOFI", "Thanks");
  await sync(site, other);
  const day = new Date(site.last * 1000).toISOString().slice(0, 10);

  for (const [text, titles] of [
    ["disk Kofi", ["My disk has the menu", DISK]],
    ["disk Kofi #ops", [DISK]],
    ["Zoe", ["My disk has the menu"]],
    ["Zoe #ops", []],
    [day, [DISK]],
    [`Kofi ${day}`, [DISK]],
  ]) {
    await filter(page, text);
    assert.deepEqual(await texts(page, "a.title"), titles, text);
  }
});

test("sessions are sorted by their last message, whichever was read last", async ({ page, site }) => {
  assert.deepEqual(await texts(page, "a.title"), [LUNCH, DISK]);

  await site.disk.reply("U0KOFI", "And once more");
  await sync(site, site.disk, { sessionKey: "ticket-7" });
  await page.reload();
  assert.deepEqual(await texts(page, "a.title"), [DISK, LUNCH]);
});

test("a search says why nothing can match", async ({ page }) => {
  for (const [fields, why] of [
    [{ From: "today", To: "yesterday" }, "From is after To"],
    [{ From: "2999-01-01" }, "From is in the future"],
    [{ Author: "nobody" }, "No message that fits the filters"],
  ]) {
    await search(page, "disk", fields);
    await assertShows(page.locator(".problem, .empty"), why);
  }
});

test("a search takes a time as the page prints it", async ({ page }) => {
  await search(page, "audit");
  const printed = await page.locator(".rows time").innerText();

  await search(page, "again", { From: printed, To: printed });
  assert.deepEqual(await authors(page), ["Kofi"]);
});

test("a search offers the best matches first, for a question", async ({ page }) => {
  await search(page, "which database has the audit log, and is it busy?");
  await assertShows(page.locator(".empty"), "Try the best matches");

  await page.getByLabel("Match").selectOption("Best matches first");
  await submit(page, "Search", {});
  assert.deepEqual(await authors(page), ["Kofi", "Ines"]);

  await submit(page, "Search", { Text: "what is it" });
  await assertShows(page.getByRole("alert"), "only common words");
});
