// OpenClaw's transcripts, in files and in SQLite.

import assert from "node:assert/strict";
import { mkdir, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import initSqlite from "sql.js";
import { follow, link, search, testsOf } from "./support/browser.js";
import { startDaemon } from "./support/programs.js";
import { assertShows, outline, rows, texts } from "./support/reading.js";

const test = testsOf(startDaemon);
const KEY = "agent:main:main";

const said = (message) => ({ type: "message", message });
const from = (senderName, content) => said({ role: "user", content, __openclaw: { senderName } });

/** A transcript's lines. Each entry follows the one before, a minute later. */
function lines(entries) {
  const timestamp = (minute) => new Date(Date.UTC(2026, 4, 20, 10, minute)).toISOString();
  const chained = entries.map((entry, index) => {
    return { id: `e${index}`, parentId: index ? `e${index - 1}` : null, timestamp: timestamp(index), ...entry };
  });
  return [{ type: "session", version: 3, id: "s", timestamp: timestamp(0) }, ...chained].map((line) =>
    JSON.stringify(line),
  );
}

async function write(site, name, content) {
  const path = join(site.openclaw, "agents/main", name);
  await mkdir(dirname(path), { recursive: true });
  await writeFile(path, content);
}

async function inFiles(site, entries) {
  await write(site, "sessions/s.jsonl", `${lines(entries).join("\n")}\n`);
  await write(site, "sessions/sessions.json", JSON.stringify({ [KEY]: { sessionId: "s" } }));
}

async function inSqlite(site, entries) {
  const database = new (await initSqlite()).Database();
  database.run(`
    CREATE TABLE session_nodes (session_key, current_session_id, entry_json, updated_at);
    CREATE TABLE session_windows (session_id, session_key, previous_session_id);
    CREATE TABLE transcript_events (session_id, seq, event_json, event_zstd);
    INSERT INTO session_nodes VALUES ('${KEY}', 's', '{}', 1);
    INSERT INTO session_windows VALUES ('s', '${KEY}', NULL);`);
  for (const row of lines(entries).entries())
    database.run("INSERT INTO transcript_events VALUES ('s', ?, ?, NULL)", row);
  await write(site, "agent/openclaw-agent.sqlite", database.export());
}

for (const [era, store] of [
  ["files", inFiles],
  ["SQLite", inSqlite],
]) {
  test(`senders, failed turns, custom messages and runtime context show, in ${era}`, async ({ page, site }) => {
    await store(site, [
      from("Ines", "Is the build green?"),
      {
        type: "custom_message",
        customType: "openclaw.runtime-context",
        content: "The channel is #ci.",
        display: false,
      },
      said({ role: "assistant", content: [], stopReason: "error", errorMessage: "The model is overloaded" }),
      { type: "custom_message", customType: "notice", content: "Switched to another model.", display: true },
      said({ role: "custom", customType: "notice", content: "Trying again.", display: true }),
      from("Kofi", "Well?"),
    ]);

    await page.reload();
    assert.deepEqual(await texts(page, ".people, .line .tag"), ["Ines, Kofi", "OpenClaw"]);
    await follow(link(page, "Is the build green?"));
    assert.deepEqual(await texts(page, ".message:not(:has(.folded)) .author"), [
      "Ines",
      "assistant",
      "custom",
      "custom",
      "Kofi",
    ]);
    for (const text of ["The turn failed: The model is overloaded", "Switched to another model.", "Trying again."]) {
      await assertShows(page.locator(".messages"), text);
    }
    await page.getByText("Context for the model").click();
    await assertShows(page.locator(".folded"), "The channel is #ci.");

    await search(page, "well", { Author: "Kofi" });
    assert.deepEqual(await texts(page, ".rows .author"), ["Kofi"]);
    await follow(page.locator("a.snippet"));
    await assertShows(page.locator(".hit"), "Well?");
  });
}

test("a session that was reset in SQLite expands to its family, whose resets have a time", async ({ page, site }) => {
  await inSqlite(site, [from("Ines", "Before"), { type: "reset" }, from("Kofi", "After")]);

  await page.reload();
  await rows(page).getByText("1 earlier transcript").click();
  await follow(link(page, "Read the whole family"));
  assert.deepEqual(await outline(page), ["Ines, recorded", "Reset", "Kofi, recorded"]);
  assert.equal(await page.locator(".reset time").innerText(), "2026-05-20 10:01 UTC");

  await follow(link(page, "Whole family: on"));
  assert.deepEqual(await outline(page), ["Kofi, recorded"]);
});
