// An operator's way through the page, on the data of `demo --serve`.

import assert from "node:assert/strict";
import { button, follow, link, navigate, search, testsOf } from "./support/browser.js";
import { PNG_SIZE } from "./support/chart.js";
import { startDemo } from "./support/programs.js";
import { assertShows, decodedSize, heading, outline } from "./support/reading.js";

const test = testsOf(startDemo);
const ARCHIVED = ["Alerts, bot, adopted", "Kofi, adopted", "user, recorded", "assistant, recorded", "Ines, adopted"];
const ACTIVE = ["Kofi, adopted, edited", "Ines, adopted, deleted", "Ines, adopted"];

const rows = (page) => page.locator(".rows > li");
const incident = (page) => rows(page).filter({ hasText: "slack:C0INCIDENT" });

test("a session that was reset expands to its archive, which opens inline with its image", async ({ page }) => {
  const row = incident(page);
  assert.equal(await link(row, "Open").isVisible(), false);

  await row.getByText("1 archived transcript").click();
  assert.match(await row.locator(".archive").innerText(), /reset\s+\d{4}-\d\d-\d\d \d\d:\d\d\s+[\d.]+ kB/);
  await follow(link(row, "Open"));

  assert.deepEqual(await outline(row), ARCHIVED);
  assert.deepEqual(await decodedSize(row.getByRole("img")), PNG_SIZE);
  await follow(link(row, "Read it on its own page"));
  assert.deepEqual(await outline(page), ARCHIVED);
});

test("the family switch shows what came before the reset, at a URL of its own", async ({ page }) => {
  await follow(incident(page).locator("a.key"));
  assert.deepEqual(await outline(page), ACTIVE);

  await follow(link(page, "Whole family: off"));
  await page.reload();
  assert.deepEqual(await outline(page), [...ARCHIVED, "Reset", ...ACTIVE]);

  await follow(link(page, "Whole family: on"));
  assert.deepEqual(await outline(page), ACTIVE);
});

test("a transcript renders Markdown, folds tool calls, and has no replaced or deleted text", async ({ page }) => {
  await follow(incident(page).locator("a.key"));
  await follow(link(page, "Whole family: off"));

  assert.equal(await page.locator(".assistant strong").innerText(), "every cart line");
  assert.equal(await link(page, "Checkout latency is high").getAttribute("href"), "https://alerts.example/checkout");
  await assertShows(page.locator("main"), "Rolled back. p99 is down to 180 ms.");
  assert.doesNotMatch(await page.content(), /Rolling back now|wrong thread/);

  const call = page.locator("details", { hasText: "Tool call query_metrics" });
  assert.equal(await call.locator("pre").isVisible(), false);
  await call.locator("summary").click();
  await assertShows(call.locator("pre"), '"service": "checkout"');
});

test("the filter narrows the sessions, and offers a search when none is left", async ({ page }) => {
  const filter = async (text) => {
    await page.getByLabel("Filter by key or thread").fill(text);
    await follow(button(page, "Filter"));
  };
  assert.equal(await rows(page).count(), 3);

  await filter("discord");
  assert.match(await rows(page).locator("a.key").innerText(), /^discord:/);

  await filter("frozen");
  await follow(link(page, "Search the messages instead"));
  await assertShows(rows(page), "Staging is frozen");
});

test("a search highlights its matches in any case, in archives too", async ({ page }) => {
  await search(page, "SPIKE");

  assert.equal(await page.getByRole("status").innerText(), "2 matches");
  assert.deepEqual(await page.locator("mark").allInnerTexts(), ["spike", "spike"]);
  assert.equal(await rows(page).getByText("archive", { exact: true }).count(), 2);
});

test("a search keeps to its agent and times, and names a time that it cannot read", async ({ page }) => {
  const from = async (time) => {
    await page.getByLabel("From").fill(time);
    await follow(button(page, "Search"));
  };
  await search(page, "spike");
  await page.getByLabel("Agent").selectOption("main");

  await from("1d");
  assert.equal(await rows(page).count(), 2);
  assert.equal(await page.getByLabel("Agent").inputValue(), "main");
  await from("30m");
  await assertShows(page.locator(".empty"), "No matches");
  await from("soonish");
  await assertShows(page.getByRole("alert"), "soonish");
});

test(
  "a hit opens scrolled to its message",
  async ({ page }) => {
    await search(page, "cart line");
    await follow(page.locator("a.snippet"));

    const hit = page.locator(".hit:target");
    await assertShows(hit, "The spike began with deploy");
    await page.waitForFunction(() => window.scrollY > 0);
    const { y, height } = await hit.boundingBox();
    assert.ok(y >= 0 && y + height <= page.viewportSize().height, `it is at ${y}, and ${height} high`);

    await follow(link(page, "Open the whole family"));
    assert.match(await heading(page), /^slack:C0INCIDENT:/);
  },
  { viewport: { width: 900, height: 400 } },
);

test("threads show their status, pending messages and missed mentions", async ({ page }) => {
  await follow(link(page, "Threads"));

  assert.match(await incident(page).innerText(), /complete\s+2 pending/);
  assert.match(await rows(page).filter({ hasText: "what is left to do?" }).innerText(), /Kofi\s+no post since/);
});

test("explain gives each message's verdict", async ({ page }) => {
  await follow(link(page, "Threads"));
  await follow(link(rows(page).filter({ hasText: "slack:C0PLATFORM" }), "Explain"));

  const verdicts = await page.locator("tbody td:nth-child(3)").allInnerTexts();
  assert.equal(verdicts.join(" "), "present present botReply present present botReply present present");
  await assertShows(page.locator("tbody tr").nth(5), "Deploy 812 finished.");
});

test("explain says why a thread cannot be read", async ({ page }) => {
  const explain = async (thread) => {
    await page.goto("/threads");
    await page.getByLabel("Explain any thread").fill(thread);
    return follow(button(page, "Explain"));
  };

  await explain("slack:C0NOWHERE:1712345678.000100");
  await assertShows(page.locator(".about"), "failed");
  await assertShows(page.getByRole("alert"), "not_found");

  assert.equal((await explain("nonsense")).status(), 400);
  await assertShows(page.getByRole("alert"), "nonsense");
});

test(
  "the keyboard alone signs in, opens an archive, searches and follows a hit",
  async ({ page, site }) => {
    const enter = () => navigate(page, () => page.keyboard.press("Enter"));
    const tabTo = async (target) => {
      for (let presses = 0; presses < 30; presses++) {
        await page.keyboard.press("Tab");
        if (await target.and(page.locator(":focus")).count()) {
          return assert.equal(await target.evaluate((element) => getComputedStyle(element).outlineStyle), "solid");
        }
      }
      assert.fail(`Tab does not reach ${target}`);
    };

    await page.locator("#token:focus").waitFor();
    await page.keyboard.type(site.token);
    await enter();

    await tabTo(link(page, "Skip to content"));
    await page.keyboard.press("Enter");
    await page.keyboard.press("Tab");
    assert.equal(await page.locator(":focus").getAttribute("name"), "filter");
    await tabTo(incident(page).locator("summary"));
    await page.keyboard.press("Space");
    await tabTo(link(page, "Open"));
    await enter();
    assert.deepEqual(await outline(page), ARCHIVED);

    await page.goto("/");
    await tabTo(link(page, "Search"));
    await enter();
    await page.locator("[name=q]:focus").waitFor();
    await page.keyboard.type("frozen");
    await enter();
    await tabTo(page.locator("a.snippet"));
    await enter();
    await assertShows(page.locator(".hit:focus"), "Staging is frozen");
  },
  { signedIn: false },
);
