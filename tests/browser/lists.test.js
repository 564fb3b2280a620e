// Lists with nothing in them, and lists that are longer than a page.

import assert from "node:assert/strict";
import { numbered, record, sync } from "./support/bot.js";
import { follow, link, openSession, search, testsOf } from "./support/browser.js";
import { startDaemon } from "./support/programs.js";
import { assertInView, assertShows, heading, texts } from "./support/reading.js";

const test = testsOf(startDaemon);
const NOTES = numbered("note", 230);

const step = (page, name) => follow(link(page, name).first());
const position = (page) => page.locator(".pager > span").first().innerText();

/** The texts of `selector` on this page, and on each that the link named `more` leads to. */
async function pages(page, selector, more) {
  const shown = await texts(page, selector);
  if (!(await link(page, more).count())) return [shown];
  await step(page, more);
  return [shown, ...(await pages(page, selector, more))];
}

async function longThread(site) {
  const talk = await site.slack.thread("C0LONG", "U0INES", NOTES[0]);
  for (const note of NOTES.slice(1)) await talk.reply("U0INES", note);
  await sync(site, talk);
  return talk.thread;
}

test("an empty store says how each view gets filled", async ({ page }) => {
  const advice = { Sessions: "turn.begin", Archives: "reset or deleted", Search: "archives", Threads: "channels" };
  for (const [section, text] of Object.entries(advice)) {
    await follow(link(page, section));
    await assertShows(page.locator(".empty"), text);
  }
});

test("a long transcript, its search and its archive come in pages, each message once", async ({ page, site }) => {
  const sessionKey = await longThread(site);

  await openSession(page, sessionKey);
  const newestFirst = await pages(page, ".content", "Earlier");
  assert.equal(newestFirst.length, 3);
  assert.deepEqual(newestFirst.toReversed().flat(), NOTES);
  assert.deepEqual((await pages(page, ".content", "Later")).flat(), NOTES);

  await search(page, "note");
  assert.deepEqual((await pages(page, "a.snippet", "Next")).flat(), NOTES);

  await site.call("sessions.reset", { sessionKey });
  await follow(link(page, "Archives"));
  await follow(page.locator("a.title"));
  assert.deepEqual((await pages(page, ".content", "Later")).flat(), NOTES);
});

test("each step through a transcript gives the position, and lands where the reader left off", async ({
  page,
  site,
}) => {
  await openSession(page, await longThread(site));
  assert.equal(await position(page), "131–230 of 230");

  for (const [name, expected, inView] of [
    ["Earlier", "31–130 of 230", "note 129"],
    ["First", "1–100 of 230", "note 0"],
    ["Later", "101–200 of 230", "note 100"],
    ["Newest", "131–230 of 230", "note 229"],
  ]) {
    await step(page, name);
    assert.equal(await position(page), expected, name);
    await assertInView(page.locator(".content").getByText(inView, { exact: true }));
  }
});

test("reading on from a hit, in either direction, repeats and skips nothing", async ({ page, site }) => {
  await longThread(site);
  await search(page, "note 120");
  await follow(page.locator("a.snippet"));
  await assertInView(page.locator(".hit"));
  const hit = page.url();

  const later = await pages(page, ".content", "Later");
  await page.goto(hit);
  const earlier = await pages(page, ".content", "Earlier");
  assert.deepEqual([...earlier.slice(1).toReversed(), ...later].flat(), NOTES);
});

test("a family of 40 transcripts shows each message once, in both directions", async ({ page, site }) => {
  const talk = await site.slack.thread("C0LONG", "U0INES", "Hello");
  const said = ["Hello"];
  for (const round of numbered("round", 40)) {
    for (const text of numbered(round, 3)) {
      await talk.reply("U0INES", text);
      said.push(text);
    }
    // Without `after`, each transcript adopts the whole thread again.
    await sync(site, talk);
    await site.call("sessions.reset", { sessionKey: talk.thread });
  }

  await openSession(page, talk.thread, { family: 1 });
  assert.deepEqual((await pages(page, ".content", "Earlier")).toReversed().flat(), said);
  assert.deepEqual((await pages(page, ".content", "Later")).flat(), said);
  await openSession(page, talk.thread, { family: 1, from: 0 });
  assert.equal((await pages(page, ".reset", "Later")).flat().length, 40);
});

test("many sessions come in pages that keep the filter", async ({ page, site }) => {
  const talk = await site.slack.thread("C0LONG", "U0INES", "Hello");
  const keys = numbered("many", 53);
  for (const sessionKey of ["other", ...keys]) await record(site, talk, ["Hi"], { sessionKey });

  await page.goto("/?filter=many");
  const listed = await pages(page, ".key:not(.channel)", "Next");

  assert.equal(listed.length, 2);
  assert.deepEqual(listed.flat().toSorted(), keys.toSorted());
});

test("a bad offset or address gives a page with the menu", async ({ page, site }) => {
  const key = encodeURIComponent(await longThread(site));
  const damaged = ["/?offset=-1", "/archives?offset=x", "/threads?days=", `/session?key=${key}&from=1.5`, "/turn"];
  for (const [status, paths] of [
    [400, [...damaged, "/archive?name=gone"]],
    [404, ["/nowhere", `/turn?key=${key}&id=0`]],
  ]) {
    for (const path of paths) {
      assert.equal((await page.goto(path)).status(), status, path);
      assert.equal(await heading(page), "This cannot be shown", path);
      assert.ok(await link(page, "Threads").isVisible(), path);
    }
  }

  await page.goto(`/session?key=${key}&from=9999`);
  assert.equal(await position(page), "131–230 of 230");
  await page.goto("/?offset=9999");
  await step(page, "Previous");
  await assertShows(page.locator("a.title"), "note 0");
});
