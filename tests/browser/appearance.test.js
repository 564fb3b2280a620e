import assert from "node:assert/strict";
import { testsOf } from "./support/browser.js";
import { startDemo } from "./support/programs.js";
import { overflow } from "./support/reading.js";
import { everyView } from "./support/views.js";

const test = testsOf(startDemo);

/** Runs in the page. Gives its background's luminance, and the texts under WCAG's contrast of 4.5. */
function measureColours() {
  const luminance = (colour) => {
    const parts = colour.match(/[\d.]+/g).map((part) => part / 255);
    const [r, g, b] = parts.map((part) => (part <= 0.04045 ? part / 12.92 : ((part + 0.055) / 1.055) ** 2.4));
    return 0.2126 * r + 0.7152 * g + 0.0722 * b;
  };
  const behind = (element) => {
    const colour = getComputedStyle(element).backgroundColor;
    return colour === "rgba(0, 0, 0, 0)" ? behind(element.parentElement) : luminance(colour);
  };
  const isFaint = (element) => {
    const ratio = (luminance(getComputedStyle(element).color) + 0.05) / (behind(element) + 0.05);
    return Math.max(ratio, 1 / ratio) < 4.5;
  };
  const hasText = (element) => [...element.childNodes].some((node) => node.nodeType === Node.TEXT_NODE);
  const faint = [...document.body.querySelectorAll("*")].filter(hasText).filter(isFaint);
  return { background: behind(document.body), faint: faint.map((element) => element.outerHTML) };
}

for (const colorScheme of ["light", "dark"]) {
  test(
    `every view is ${colorScheme} when asked, with legible text`,
    async ({ page }) => {
      for await (const view of everyView(page, "spike")) {
        const { background, faint } = await page.evaluate(measureColours);
        assert.equal(background > 0.5 ? "light" : "dark", colorScheme, view);
        assert.deepEqual(faint, [], view);
      }
    },
    { colorScheme },
  );
}

test(
  "no view is wider than a phone",
  async ({ page }) => {
    for await (const view of everyView(page, "spike")) assert.equal(await overflow(page), 0, view);
    await page.context().clearCookies();
    await page.reload();
    assert.equal(await overflow(page), 0, "sign-in");
  },
  { viewport: { width: 320, height: 640 } },
);

test(
  "at twice the text size, messages grow, no view is wider than a phone, and the menu's words stay whole",
  async ({ page }) => {
    const textSize = () => page.evaluate(() => Number.parseFloat(getComputedStyle(document.body).fontSize));
    const isBroken = (item) => {
      const words = document.createRange();
      words.selectNodeContents(item);
      return words.getClientRects().length > 1;
    };
    const usual = await textSize();
    const devtools = await page.context().newCDPSession(page);
    await devtools.send("Page.setFontSizes", { fontSizes: { standard: 32, fixed: 26 } });

    for await (const view of everyView(page, "spike")) {
      assert.deepEqual([await textSize(), await overflow(page)], [2 * usual, 0], view);
    }
    for (const item of await page.locator(".top :is(a, button)").all()) {
      assert.equal(await item.evaluate(isBroken), false, await item.innerText());
    }
    await page.context().clearCookies();
    await page.reload();
    assert.equal(await overflow(page), 0, "sign-in");
  },
  { viewport: { width: 390, height: 800 } },
);
