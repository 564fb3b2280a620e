import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { follow, link, search, testsOf } from "./support/browser.js";
import { PNG_SIZE } from "./support/chart.js";
import { FILES, KEY, markup, NAME, SCRIPT, startHostile } from "./support/hostile.js";
import { assertShows, decodedSize, heading, overflow } from "./support/reading.js";
import { everyView } from "./support/views.js";

const test = testsOf(startHostile);

async function assertInert(page, view) {
  const active = page.locator("[data-injected], [onerror], [style], script, iframe, object, svg, meta[http-equiv]");
  assert.deepEqual(await active.evaluateAll((found) => found.map((element) => element.outerHTML)), [], view);
  const schemes = await page.locator("a").evaluateAll((links) => links.map((element) => element.protocol));
  assert.deepEqual(
    schemes.filter((scheme) => !/^https?:$/.test(scheme)),
    [],
    view,
  );
}

async function assertEveryViewInert({ page }) {
  for await (const view of everyView(page, "alert")) await assertInert(page, view);
}

test("hostile text is inert in every view", assertEveryViewInert);

test("hostile text is inert even without the policy", assertEveryViewInert, { bypassCSP: true });

test("a hostile key, name, message, tool name and file name are shown as written", async ({ page }) => {
  await follow(page.locator("a.title"));

  assert.equal(await heading(page), SCRIPT);
  assert.equal(await page.title(), `${SCRIPT} · threadmend`);
  assert.equal(await page.locator(".hint.key").textContent(), KEY);
  assert.equal(await page.locator(".channel").textContent(), `#${markup("channel")}`);
  assert.equal(await page.locator(".author").first().textContent(), NAME);
  for (const text of [SCRIPT, markup("tool"), FILES.html.name, "[a Markdown link](javascript:alert('link'))"]) {
    await assertShows(page.locator(".messages"), text);
  }
  assert.equal(await page.locator('.content a[href="/sign-out"]').count(), 0);
});

test("a hostile search is found, highlighted and repeated as text", async ({ page }) => {
  await search(page, SCRIPT);
  assert.equal(await page.locator("mark").first().textContent(), SCRIPT);
  assert.equal(await page.getByLabel("Text").inputValue(), SCRIPT);
  await assertInert(page, "matches");

  await search(page, markup("search"));
  await assertShows(page.locator(".empty"), markup("search"));
  await assertInert(page, "no matches");
});

test("hostile text in a URL stays text", async ({ page }) => {
  const starts = ["/?filter=", "/?open=", "/session?key=", "/archive?name=", "/thread?thread=", "/search?q=a&start="];
  const more = [
    "/transcript?line=1&path=",
    "/turn?key=k&id=",
    "/picture?line=1&block=0&path=",
    "/block?line=1&block=0&path=",
    "/?offset=",
    "/",
  ];
  for (const start of [...starts, ...more]) {
    const response = await page.goto(start + encodeURIComponent(markup("url")));
    assert.ok(response.status() < 500, `${start} gave ${response.status()}`);
    await assertInert(page, start);
  }
});

test("a remote image is a link, and a base64 SVG is not shown", async ({ page, site }) => {
  await follow(page.locator("a.title"));

  const address = `${site.elsewhere}/pixel.png`;
  await assertShows(page.locator(".messages"), `![pixel](${address})`);
  assert.equal(await link(page, address).getAttribute("href"), address);
  assert.equal(await page.getByText("An image that is not shown").count(), 2);
});

test("a downloaded PNG is shown inline", async ({ page }) => {
  await follow(page.locator("a.title"));
  const image = page.getByRole("img", { name: FILES.png.name });

  assert.deepEqual(await decodedSize(image), PNG_SIZE);
  const response = await page.request.get(await image.getAttribute("src"));
  assert.match(response.url(), /\/files\/[0-9a-f]{64}$/);
  assert.equal(response.headers()["content-type"], "image/png");
});

test("SVG and HTML files are downloads, also under an image's name", async ({ page }) => {
  await follow(page.locator("a.title"));
  assert.equal(await page.getByRole("img", { name: FILES.svg.name }).count(), 0);

  for (const { name, body } of [FILES.svg, FILES.html, FILES.disguised]) {
    const file = link(page.locator(".file"), name);
    // Without the attribute, the daemon's headers alone decide, as they do for a pasted address.
    await file.evaluate((element) => element.removeAttribute("download"));
    const [download] = await Promise.all([page.waitForEvent("download"), file.click()]);
    assert.deepEqual(await readFile(await download.path()), body, name);
  }
  assert.equal(await heading(page), SCRIPT);
});

test("the policy stops a script and a remote image that did get in", async ({ page, site, offences }) => {
  await page.evaluate(async (elsewhere) => {
    document.body.append(Object.assign(document.createElement("script"), { text: "document.title = 'ran'" }));
    await new Promise((onerror) => Object.assign(new Image(), { onerror, src: `${elsewhere}/png` }));
  }, site.elsewhere);

  assert.equal(await page.title(), "Sessions · threadmend");
  // This also shows that the other tests would notice a violation.
  assert.deepEqual(
    offences.splice(0).map((offence) => offence.split(":")[0]),
    ["policy", "policy"],
  );
});

test(
  "long words, code and wide tables do not widen a phone's page",
  async ({ page }) => {
    for await (const view of everyView(page, "www")) assert.equal(await overflow(page), 0, view);
  },
  { viewport: { width: 320, height: 640 } },
);
