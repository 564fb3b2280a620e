import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";
import { button, follow, link, search, signIn, testsOf } from "./support/browser.js";
import { KEY, markup, startHostile } from "./support/hostile.js";
import { startDemo } from "./support/programs.js";
import { assertInView, assertShows, heading } from "./support/reading.js";

const test = testsOf(startHostile);
const SIGNED_OUT = { signedIn: false };

async function statusOf(page, method, params) {
  return (await page.request.post(`/v1/${method}`, { data: params })).status();
}

test(
  "every view and file asks for a token first",
  async ({ page }) => {
    const lists = ["/", "/archives", "/search", "/threads"];
    for (const path of [...lists, "/session", "/archive", "/transcript", "/turn", "/picture", "/block", "/thread"]) {
      assert.equal((await page.goto(path)).status(), 401, path);
      assert.equal(await heading(page), "Sign in", path);
    }
    assert.equal((await page.request.get(`/files/${"0".repeat(64)}`)).status(), 401);
  },
  SIGNED_OUT,
);

test(
  "a wrong token is refused, and the right one leads to the page that was asked for",
  async ({ page, site }) => {
    await page.goto("/search?q=files");

    assert.equal((await signIn(page, markup("token"))).status(), 401);
    await assertShows(page.getByRole("alert"), "not this daemon's token");
    assert.deepEqual(await page.context().cookies(), []);

    await signIn(page, site.token);
    assert.equal(page.url(), `${site.url}search?q=files`);
    assert.equal(await heading(page), "Search");
  },
  SIGNED_OUT,
);

test("the cookie is HttpOnly and SameSite, and does not hold the token", async ({ page, site }) => {
  const [cookie, ...others] = await page.context().cookies();

  assert.deepEqual([cookie.httpOnly, cookie.sameSite, others], [true, "Lax", []]);
  assert.ok(!cookie.value.includes(site.token));
  assert.equal(await page.evaluate(() => document.cookie), "");
});

test(
  "the cookie reads and cannot write, whichever token gave it",
  async ({ page, site }) => {
    for (const token of [site.token, site.writeToken]) {
      await signIn(page, token);
      assert.equal(await statusOf(page, "chat.history", { sessionKey: KEY }), 200);
      assert.equal(await statusOf(page, "sessions.purge", { sessionKey: KEY }), 403);
      await follow(button(page, "Sign out"));
    }
    assert.equal((await site.call("sessions.list", {})).total, 1);
  },
  SIGNED_OUT,
);

test(
  "signing in never leads to another origin",
  async ({ page, site }) => {
    const { host } = new URL(site.elsewhere);
    for (const next of [site.elsewhere, `//${host}`, `/\\${host}`]) {
      await page.locator("[name=next]").evaluate((field, value) => field.setAttribute("value", value), next);
      await signIn(page, site.token);
      assert.equal(page.url(), site.url, next);
      await follow(button(page, "Sign out"));
    }
  },
  SIGNED_OUT,
);

test("signing out removes the cookie, and a copy of it stops working", async ({ page }) => {
  const copy = await page.context().cookies();
  await follow(button(page, "Sign out"));

  assert.equal(await heading(page), "Sign in");
  assert.deepEqual(await page.context().cookies(), []);
  await page.context().addCookies(copy);
  assert.equal((await page.goto("/")).status(), 401);
  assert.equal(await statusOf(page, "chat.history", { sessionKey: KEY }), 401);
});

test(
  "the form has an address of its own, and names the variable that has the token",
  async ({ page, site }) => {
    assert.equal((await page.goto("/sign-in")).status(), 200);
    await assertShows(page.locator(".hint"), "THREADMEND_READ_TOKEN");

    await signIn(page, site.token);
    assert.equal(await heading(page), "Sessions 1");
  },
  SIGNED_OUT,
);

test("a second daemon on the host names its token's file, and has a cookie of its own", async ({ page }) => {
  const other = await startDemo();
  try {
    const tab = await page.context().newPage();
    await tab.route(`${other.url}**`, (route) => route.continue());
    await tab.goto(other.url);
    const token = await readFile(await tab.locator(".hint code").first().innerText(), "utf8");
    await signIn(tab, token.trim());
    assert.deepEqual([(await page.reload()).status(), (await tab.reload()).status()], [200, 200]);

    await follow(button(tab, "Sign out"));
    assert.deepEqual([(await page.reload()).status(), (await tab.reload()).status()], [200, 401]);
  } finally {
    await other.stop();
  }
});

test("a link from another site finds the operator still signed in", async ({ page, site }) => {
  const chat = await page.context().newPage();
  const html = `<a href="${site.url}threads">Look</a>`;
  await chat.route("http://chat.example/", (route) => route.fulfill({ contentType: "text/html", body: html }));
  await chat.goto("http://chat.example/");

  await follow(link(chat, "Look"));
  assert.equal(await heading(chat), "Threads");
});

test(
  "a link to a hit keeps its place through signing in, also after a wrong token",
  async ({ page, site }) => {
    await search(page, "The files");
    const hit = await page.locator("a.snippet").first().getAttribute("href");
    await follow(button(page, "Sign out"));

    await page.goto(hit);
    await signIn(page, "wrong");
    await signIn(page, site.token);
    await assertShows(page.locator(".hit:target"), "The files");
    await assertInView(page.locator(".hit > header"));
  },
  { viewport: { width: 900, height: 300 } },
);
