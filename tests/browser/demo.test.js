// An operator's way through the page, on the data of `demo --serve`.

import assert from "node:assert/strict";
import { button, explain, filter, follow, link, navigate, search, testsOf } from "./support/browser.js";
import { PNG_SIZE } from "./support/chart.js";
import { startDemo } from "./support/programs.js";
import { assertInView, assertShows, decodedSize, outline, rows, texts, verdicts } from "./support/reading.js";

const test = testsOf(startDemo);
const ARCHIVED = [
  "Alerts, bot, read from Slack",
  "Kofi, read from Slack",
  "Ines, saved by the bot",
  "Turn",
  "Mender, our bot, saved by the bot, not posted, steps for Ines only",
  "Mender, our bot, saved by the bot",
  "Ines, read from Slack",
];
const ACTIVE = [
  "Kofi, read from Slack, edited, new to the bot",
  "Ines, read from Slack, deleted",
  "Ines, read from Slack, new to the bot",
];
const [HELD, LEFT_OUT] = ["in the session", "left out"];

const incident = (page) => rows(page).filter({ hasText: "Rolled back" });

test("a session that was reset expands to its archive, which opens inline with its image", async ({ page }) => {
  const row = incident(page);
  assert.equal(await link(row, "Open").isVisible(), false);

  await row.getByText("1 earlier transcript").click();
  assert.match(await row.locator(".archive").innerText(), /reset\s+\d{4}-\d\d-\d\d \d\d:\d\d UTC\s+[\d.]+ kB/);
  await follow(link(row, "Open"));

  assert.deepEqual(await outline(row), ARCHIVED);
  assert.deepEqual(await decodedSize(row.getByRole("img")), PNG_SIZE);
  await follow(link(row, "Read it on its own page"));
  assert.deepEqual(await outline(page), ARCHIVED);
});

test("the family switch shows what came before the reset, at a URL of its own", async ({ page }) => {
  await follow(incident(page).locator("a.title"));
  assert.deepEqual(await outline(page), ACTIVE);

  await follow(link(page, "Whole family: off"));
  await page.reload();
  assert.deepEqual(await outline(page), [...ARCHIVED, "Reset", ...ACTIVE]);

  await follow(link(page, "Whole family: on"));
  assert.deepEqual(await outline(page), ACTIVE);
});

test("a transcript shows formatting and the agent's work, and has no replaced or deleted text", async ({ page }) => {
  await follow(incident(page).locator("a.title"));
  await follow(link(page, "Whole family: off"));

  assert.equal(await page.locator(".assistant strong").innerText(), "every cart line");
  assert.equal(await link(page, "Checkout latency is high").getAttribute("href"), "https://alerts.example/checkout");
  await assertShows(page.locator("main"), "Rolled back. p99 is down to 180 ms.");
  assert.doesNotMatch(await page.content(), /Rolling back now|wrong thread/);

  assert.deepEqual(await texts(page, ".call > summary"), [
    "Tool call query_metrics",
    "Tool call list_deploys",
    "Tool call read_traces failed",
  ]);
});

test("the filter narrows the sessions, and offers a search when none is left", async ({ page }) => {
  assert.equal(await rows(page).count(), 4);

  await filter(page, "discord");
  await assertShows(rows(page), "Webhooks arrive twice");

  await filter(page, "nobody said this");
  await follow(link(page.locator(".empty"), "Search"));
  assert.equal(await page.getByLabel("Text").inputValue(), "nobody said this");
});

test("the warning that came while the model thought is marked, and is not in the turn's prompt", async ({ page }) => {
  await follow(rows(page).filter({ hasText: "#databases" }).locator("a.title"));
  assert.deepEqual(await outline(page), [
    "Ines, read from Slack",
    "Ines, read from Slack",
    "Kofi, read from Slack, not given to the turn below, new to the bot",
    "Turn, without 1 message above",
    "Mender, our bot, saved by the bot",
    "Kofi, read from Slack, new to the bot",
  ]);

  await follow(link(page, "What the model was given"));
  const prompt = (await texts(page, ".prompt")).join();
  assert.match(prompt, /40 minutes behind.*what should I do/s);
  assert.doesNotMatch(prompt, /Do not restart/);
  await assertShows(page.locator("main"), "Do not restart it");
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
    await assertInView(hit);

    await follow(link(page, "Open the whole family"));
    assert.deepEqual(await outline(page), [...ARCHIVED, "Reset", ...ACTIVE]);
  },
  { viewport: { width: 900, height: 400 } },
);

test("threads show their status, pending messages and missed mentions", async ({ page }) => {
  await follow(link(page, "Threads"));

  assert.match(await incident(page).innerText(), /complete\s+2 new to the bot/);
  assert.match(
    await rows(page).filter({ hasText: "what is left to do?" }).innerText(),
    /Kofi\s+#platform\s+no post since/,
  );
});

test("explain gives each message's verdict", async ({ page }) => {
  await follow(link(page, "Threads"));
  await follow(link(rows(page).filter({ hasText: "#platform" }), "Explain"));

  assert.deepEqual(await verdicts(page), [HELD, HELD, LEFT_OUT, HELD, HELD, LEFT_OUT, HELD, HELD]);
  await assertShows(page.locator("tbody tr").nth(5), "Deploy 812 finished.");
});

test("explain says why a thread cannot be read, and keeps its form", async ({ page }) => {
  await explain(page, "slack:C0NOWHERE:1712345678.000100");
  await assertShows(page.locator(".actions"), "failed");
  await assertShows(page.getByRole("alert"), "not_found");

  assert.equal((await explain(page, "nonsense")).status(), 400);
  await assertShows(page.getByRole("alert"), "nonsense");
  assert.equal(await page.getByLabel("Explain any thread").inputValue(), "nonsense");
});

test("explain and the filter take a link to the message that a Discord thread began with", async ({ page }) => {
  const thread = (await link(page, "Open in Discord").getAttribute("href")).split("/").at(-1);
  const starter = `https://discord.com/channels/1/700000000000000009/${thread}`;

  await filter(page, starter);
  await assertShows(rows(page), "Webhooks arrive twice");
  await explain(page, starter);
  assert.deepEqual(await verdicts(page), [HELD, LEFT_OUT, HELD]);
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
