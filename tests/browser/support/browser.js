// Chromium, and pages that are watched for what no page of ours may do.

import assert from "node:assert/strict";
import { after, before, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";
import { chromium } from "playwright-core";

const PATIENCE_MS = 20_000;

export function launch() {
  return chromium.launch({
    executablePath: process.env.CHROMIUM || "/usr/bin/chromium",
    // No name resolves, so the browser's own background traffic stays on this machine too.
    args: [
      "--disable-gpu",
      "--disable-quic",
      "--no-proxy-server",
      "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    ],
  });
}

/** Collects requests that leave the site (they are not sent), policy violations, dialogs and script errors. */
async function watch(context, site) {
  const offences = [];
  await context.route(
    (url) => url.origin !== new URL(site.url).origin,
    (route) => {
      offences.push(`request: ${route.request().url()}`);
      return route.abort();
    },
  );
  context.on("console", (message) => {
    if (/Content.Security.Policy/i.test(message.text())) offences.push(`policy: ${message.text()}`);
  });
  context.on("dialog", (dialog) => {
    offences.push(`dialog: ${dialog.message()}`);
    return dialog.dismiss();
  });
  context.on("weberror", (error) => offences.push(`script: ${error.error().message}`));
  return offences;
}

/**
 * Starts a browser for one file, and gives the function that declares its tests.
 * Each test gets a site of its own and a signed-in page, and fails if it leaves an offence behind.
 */
export function testsOf(startSite) {
  let browser;
  before(async () => {
    browser = await launch();
  });
  after(() => browser?.close());
  return (name, body, { signedIn = true, ...options } = {}) =>
    test(name, { timeout: 10 * PATIENCE_MS }, async (t) => {
      const site = await startSite();
      let context;
      t.after(async () => {
        await context?.close();
        await site.stop();
      });
      context = await browser.newContext({ baseURL: site.url, ...options });
      context.setDefaultTimeout(PATIENCE_MS);
      const offences = await watch(context, site);
      const page = await context.newPage();
      if (signedIn) await context.request.post("/sign-in", { form: { token: site.token }, maxRedirects: 0 });
      await openWithNames(page, "/");
      await body({ page, site, offences });
      assert.deepEqual(offences, []);
    });
}

/** Does something that leads to another page, and gives that page's response once it has loaded. */
export async function navigate(page, action) {
  const [response] = await Promise.all([page.waitForNavigation(), action()]);
  return response;
}

export function follow(link) {
  return navigate(link.page(), () => link.click());
}

export function link(within, name) {
  return within.getByRole("link", { name, exact: true });
}

export function button(within, name) {
  return within.getByRole("button", { name, exact: true });
}

export function signIn(page, token) {
  return submit(page, "Sign in", { "Read token": token });
}

/** Fills fields by their labels, and presses the button. */
export async function submit(page, name, fields) {
  for (const [label, value] of Object.entries(fields)) await page.getByLabel(label).fill(value);
  return follow(button(page, name));
}

export async function search(page, phrase, fields = {}) {
  await page.goto("/search");
  return submit(page, "Search", { Text: phrase, ...fields });
}

export function filter(page, text) {
  return submit(page, "Filter", { "Filter by": text });
}

export async function explain(page, thread) {
  await page.goto("/threads");
  return submit(page, "Explain", { "Explain any thread": thread });
}

export function openSession(page, key, more = {}) {
  return page.goto(`/session?${new URLSearchParams({ key, ...more })}`);
}

export function openLastTurn(page) {
  return follow(link(page, "What the model was given").last());
}

/** Reloads the page until `check` stops throwing, for what the daemon does in the background. */
export async function eventually(page, check) {
  // The daemon rests for 10 seconds or more after a platform's third refusal.
  const deadline = Date.now() + 3 * PATIENCE_MS;
  for (;;) {
    try {
      return await check();
    } catch (error) {
      if (Date.now() > deadline) throw error;
      await sleep(200);
      await page.reload();
    }
  }
}

/** A page hardly waits for its channels' names, so on a busy machine they come with a later one. */
export async function openWithNames(page, path) {
  await page.goto(path);
  const unnamed = page.locator(".channel.key", { hasText: /^slack/ });
  await eventually(page, async () => assert.deepEqual(await unnamed.allInnerTexts(), []));
}
