// Chromium, and pages that are watched for what no page of ours may do.

import assert from "node:assert/strict";
import { after, before, test } from "node:test";
import { chromium } from "playwright-core";

const PATIENCE_MS = 20_000;

export function launch() {
  return chromium.launch({
    executablePath: process.env.CHROMIUM || "/usr/bin/chromium",
    // No name resolves, so the browser's own background traffic stays on this machine too.
    args: ["--disable-quic", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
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
 * Starts a site and a browser for one file, and gives the function that declares its tests.
 * Each test gets a fresh, signed-in page, and fails if it leaves an offence behind.
 */
export function testsOf(startSite) {
  let site;
  let browser;
  before(async () => {
    site = await startSite();
    browser = await launch();
  });
  after(async () => {
    await browser?.close();
    await site?.stop();
  });
  return (name, body, { signedIn = true, ...options } = {}) =>
    test(name, { timeout: 10 * PATIENCE_MS }, async (t) => {
      const context = await browser.newContext({ baseURL: site.url, ...options });
      t.after(() => context.close());
      context.setDefaultTimeout(PATIENCE_MS);
      const offences = await watch(context, site);
      const page = await context.newPage();
      await page.goto("/");
      if (signedIn) await signIn(page, site.token);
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

export async function signIn(page, token) {
  await page.getByLabel("Read token").fill(token);
  return follow(button(page, "Sign in"));
}

export async function search(page, phrase) {
  await page.goto("/search");
  await page.getByLabel("Phrase").fill(phrase);
  return follow(button(page, "Search"));
}
