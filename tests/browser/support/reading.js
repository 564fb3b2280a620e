// What a page shows.

import assert from "node:assert/strict";

export function heading(page) {
  return page.locator("h1").textContent();
}

export async function assertShows(locator, text) {
  const shown = await locator.innerText();
  assert.ok(shown.includes(text), `${JSON.stringify(text)} is not in:\n${shown}`);
}

export function rows(page) {
  return page.locator(".rows > li");
}

export function texts(page, selector) {
  return page.locator(selector).allInnerTexts();
}

/** Each message as its author followed by its tags, each turn as `Turn` and its tags, and each reset or erasure. */
export function outline(within) {
  return within.locator(".messages > li:not(.day)").evaluateAll((items) =>
    items.map((item) => {
      const parts = item.querySelectorAll("header :is(.author, .source, .tag), .turn > :is(strong, .tag)");
      if (item.matches(".erased")) return item.textContent;
      return item.matches(".reset") ? "Reset" : [...parts].map((part) => part.textContent).join(", ");
    }),
  );
}

export function verdicts(page) {
  return texts(page, "tbody td:nth-child(3)");
}

/** Waits until all of an element is in the window. */
export async function assertInView(locator) {
  const isInView = (element) => {
    const { top, bottom } = element.getBoundingClientRect();
    return top >= 0 && bottom <= window.innerHeight;
  };
  await locator.page().waitForFunction(isInView, await locator.elementHandle());
}

export async function decodedSize(image) {
  await image.scrollIntoViewIfNeeded();
  return image.evaluate(async (element) => {
    await element.decode();
    return [element.naturalWidth, element.naturalHeight];
  });
}

/** By how many pixels the page is wider than the window. */
export function overflow(page) {
  return page.evaluate(() => document.documentElement.scrollWidth - document.documentElement.clientWidth);
}
