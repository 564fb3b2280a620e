// Lists with nothing in them, and lists that are longer than a page.

import assert from "node:assert/strict";
import { follow, link, search, testsOf } from "./support/browser.js";
import { startDaemon } from "./support/programs.js";
import { assertShows } from "./support/reading.js";

const ROOT = "1712345678.000100";
const thread = `slack:C0LONG:${ROOT}`;
const test = testsOf(() => startDaemon({ thread, messages: [{ ts: ROOT, user: "U0INES", text: "Hello" }] }));

const numbered = (word, count) => Array.from({ length: count }, (_, index) => `${word} ${index}`);

/** The texts of `selector` on this page, and on each that the link named `more` leads to. */
async function pages(page, selector, more) {
  const texts = await page.locator(selector).allInnerTexts();
  if (!(await link(page, more).count())) return [texts];
  await follow(link(page, more));
  return [texts, ...(await pages(page, selector, more))];
}

// It comes first, because the others fill the store.
test("an empty store says how each view gets filled", async ({ page }) => {
  const advice = { Sessions: "turn.begin", Archives: "reset or deleted", Search: "archives", Threads: "channels" };
  for (const [section, text] of Object.entries(advice)) {
    await follow(link(page, section));
    await assertShows(page.locator(".empty"), text);
  }
});

test("a long transcript, its search and its archive come in pages, each message once", async ({ page, site }) => {
  const notes = numbered("note", 230);
  await site.call("turn.commit", {
    thread,
    sessionKey: "long",
    turns: notes.map((content) => ({ role: "assistant", content })),
  });
  const note = ".assistant .content";

  await page.goto("/session?key=long");
  const newestFirst = await pages(page, note, "Earlier messages");
  assert.equal(newestFirst.length, 3);
  assert.deepEqual(newestFirst.toReversed().flat(), notes);

  await search(page, "note");
  assert.deepEqual((await pages(page, "a.snippet", "Next")).flat(), notes);

  await site.call("sessions.reset", { sessionKey: "long" });
  await follow(link(page, "Archives"));
  await follow(page.locator("a.key"));
  assert.deepEqual((await pages(page, note, "Next")).flat(), notes);
});

test("many sessions come in pages that keep the filter", async ({ page, site }) => {
  const keys = numbered("many", 53);
  for (const sessionKey of ["other", ...keys]) await site.call("sessions.reset", { thread, sessionKey });

  await page.goto("/?filter=many");
  const listed = await pages(page, "a.key", "Next");

  assert.equal(listed.length, 2);
  assert.deepEqual(listed.flat().toSorted(), keys.toSorted());
});
