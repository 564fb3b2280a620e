// Links that people paste, and links that they keep.

import assert from "node:assert/strict";
import { begin, sync } from "./support/bot.js";
import { explain, filter, follow, link, search, testsOf } from "./support/browser.js";
import { startDaemon } from "./support/programs.js";
import { assertShows, texts, verdicts } from "./support/reading.js";
import { BOT, permalink } from "./support/slack.js";

async function fill(site) {
  const talk = await site.slack.thread("C0OPS", "U0INES", "The disk is full");
  const ask = async (question, answer) => {
    const trigger = await talk.reply("U0KOFI", question);
    return (await begin(site, talk, { trigger })).answer(answer);
  };
  const answer = await ask("Any idea?", "Rotate the logs.");
  await ask("Anything else?", "Buy a larger one.");
  return { talk, answer };
}

const test = testsOf(() => startDaemon({ fill }));

const BOXES = {
  filter: async (page, pasted) => {
    await page.goto("/");
    await filter(page, pasted);
  },
  search,
  explain: async (page, pasted) => {
    await explain(page, pasted);
    await follow(link(page, "The linked message and its turn"));
  },
};

async function assertOnTheAnswer(page, message) {
  assert.deepEqual(await texts(page, ".hit:target .content"), ["Rotate the logs."], message);
  await follow(link(page, "Its turn"));
  assert.deepEqual(await texts(page, "a.snippet"), ["Kofi Any idea?", "Mender Rotate the logs."], message);
}

test("a link to an answer lands on it and its turn, from every box, also after a reset", async ({ page, site }) => {
  const bare = permalink("C0OPS", site.answer);
  const pasteEverywhere = async () => {
    for (const pasted of [bare, `${bare}?thread_ts=${site.talk.root}&cid=C0OPS`]) {
      for (const [box, paste] of Object.entries(BOXES)) {
        await paste(page, pasted);
        await assertOnTheAnswer(page, `${box}: ${pasted}`);
      }
      await search(page, "disk", { Session: pasted });
      assert.equal(await page.getByRole("status").innerText(), "1 match", pasted);
    }
  };

  await pasteEverywhere();
  await site.call("sessions.reset", { sessionKey: site.talk.thread, after: site.answer });
  await pasteEverywhere();
});

test("a link to a thread's root means the thread, though its channel has a session too", async ({ page, site }) => {
  await sync(site, { thread: "slack:C0OPS" });

  await search(page, site.talk.link);
  assert.equal(await page.locator(".hint.key").textContent(), site.talk.thread);
  await explain(page, site.talk.link);
  assert.equal((await verdicts(page)).length, 5);
});

test("a link that no session holds leads to Explain", async ({ page, site }) => {
  const unread = await site.slack.thread("C0FOOD", "U0MIKA", "Lunch at noon?");

  for (const paste of [BOXES.filter, BOXES.search]) {
    await paste(page, unread.link);
    await follow(link(page.locator(".empty"), "Explain"));
    assert.deepEqual(await verdicts(page), ["will be taken"]);
  }
});

test("a hit's link outlives a reset and a delete", async ({ page, site }) => {
  await search(page, "Rotate");
  const hit = await page.locator("a.snippet").getAttribute("href");

  for (const method of ["sessions.reset", "sessions.delete"]) {
    await site.call(method, { sessionKey: site.talk.thread });
    await page.goto(hit);
    await assertOnTheAnswer(page, method);
  }
});

test("explain blames the channel and not another account's token, and claims no read", async ({ page, site }) => {
  const closed = await site.slack.thread("C0FOOD", "U0MIKA", "Lunch at noon?");
  await site.slack.refuse("not_in_channel", "C0FOOD");
  await site.partner.refuse("token_revoked");

  await explain(page, closed.link);
  await assertShows(page.getByRole("alert"), "invite the bot");
  await assertShows(page.locator(".actions"), "It could not be read with the account slack@default");
  assert.doesNotMatch(await page.locator("main").innerText(), /token|just now/);
});

test("explain takes the bot's answer in a DM for no root, with a session or without", async ({ page, site }) => {
  const thread = "slack:D0INES";
  await site.slack.post(thread, "U0INES", "Hello?");
  const answer = permalink("D0INES", await site.slack.post(thread, BOT, "Hello."));

  await explain(page, answer);
  assert.deepEqual(await verdicts(page), ["will be taken", "left out"]);

  await sync(site, { thread });
  await explain(page, answer);
  assert.deepEqual(await verdicts(page), ["in the session", "left out"]);
});
