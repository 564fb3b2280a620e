// A walk through every view.

import { follow, link, search } from "./browser.js";

/** Yields each view's name while the page shows it. The site needs a session that had a turn and was reset, and `phrase` in it. */
export async function* everyView(page, phrase) {
  await page.goto("/");
  yield "sessions";
  const row = page.locator(".rows > li", { has: page.locator("details") }).first();
  await row.locator("summary").click();
  await follow(link(row, "Open"));
  yield "inline archive";
  await follow(row.locator("a.title"));
  yield "session";
  await follow(link(page, "Whole family: off"));
  yield "family";
  await follow(link(page, "What the model was given").first());
  yield "turn";
  await page.goBack();
  await follow(link(page, "Explain the thread"));
  yield "explain";
  await follow(link(page, "Archives"));
  yield "archives";
  await follow(page.locator("a.title").first());
  yield "archive";
  await follow(link(page, "Threads"));
  yield "threads";
  await follow(link(page, "Search"));
  yield "search form";
  await search(page, phrase);
  yield "search";
  await follow(page.locator("a.snippet").first());
  yield "hit";
  await page.goto("/session?key=no-such-session");
  yield "error";
}
