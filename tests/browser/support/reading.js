// What a page shows.

import assert from "node:assert/strict";

export function heading(page) {
  return page.locator("h1").textContent();
}

export async function assertShows(locator, text) {
  const shown = await locator.innerText();
  assert.ok(shown.includes(text), `${JSON.stringify(text)} is not in:\n${shown}`);
}

/** Each message as its author followed by its tags, and each reset as `Reset`. */
export function outline(within) {
  return within.locator(".messages > li").evaluateAll((items) =>
    items.map((item) => {
      const parts = [...item.querySelectorAll("header .author, header .tag")].map((part) => part.textContent);
      return item.matches(".reset") ? "Reset" : parts.join(", ");
    }),
  );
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
