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
function lines(entries, id = "s") {
  const timestamp = (minute) => new Date(Date.UTC(2026, 4, 20, 10, minute)).toISOString();
  const chained = entries.map((entry, index) => {
    return { id: `e${index}`, parentId: index ? `e${index - 1}` : null, timestamp: timestamp(index), ...entry };
  });
  return [{ type: "session", version: 3, id, timestamp: timestamp(0) }, ...chained].map((line) => JSON.stringify(line));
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
      "The bot",
      "OpenClaw",
      "OpenClaw",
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

test("a session that was reset in SQLite leads to its family, whose resets have a time", async ({ page, site }) => {
  await inSqlite(site, [from("Ines", "Before"), { type: "reset" }, from("Kofi", "After")]);

  await page.reload();
  await assertShows(rows(page), "Reset 1 time");
  assert.doesNotMatch(await rows(page).innerText(), /earlier transcript/);
  await follow(link(page, "Read what came before"));
  assert.deepEqual(await outline(page), ["Ines", "Reset", "Kofi"]);
  assert.equal(await page.locator(".reset time").innerText(), "2026-05-20 10:01 UTC");

  await follow(link(page, "Whole family: on"));
  assert.deepEqual(await outline(page), ["Kofi"]);
});

test("an archive of no known session does not pass for the main session's own", async ({ page, site }) => {
  await inSqlite(site, [from("Ines", "Hello")]);
  await write(
    site,
    "sessions/gone.jsonl.deleted.2026-05-20T11-00-00.000Z",
    `${lines([from("Kofi", "Bye")], "gone").join("\n")}\n`,
  );

  await page.reload();
  assert.deepEqual(await texts(page, ".rows summary"), ["1 other archive of this agent, of no known session"]);
});

test("a title and a message have a mention's name, not its markup", async ({ page, site }) => {
  await inSqlite(site, [from("Ines", "<@U0MENDER> (mender) is the build green?")]);

  await page.reload();
  await follow(link(page, "@mender is the build green?"));
  assert.deepEqual(await texts(page, ".content"), ["@mender is the build green?"]);
});

test("a sender is named by the runtime context, where the message has no name", async ({ page, site }) => {
  const fenced = (heading, fields) =>
    `${heading} (untrusted metadata):\n\`\`\`json\n${JSON.stringify(fields, null, 2)}\n\`\`\``;
  const asked = (name, content) => [
    said({ role: "user", content }),
    {
      type: "custom_message",
      customType: "openclaw.runtime-context",
      content: `${fenced("Conversation info", { sender: name })}\n\n${fenced("Sender", { name })}`,
      display: false,
    },
  ];
  await inFiles(site, [...asked("Ines", "Is the build green?"), ...asked("Kofi", "Well?")]);

  await page.reload();
  assert.deepEqual(await texts(page, ".people"), ["Ines, Kofi"]);
  await follow(page.locator("a.title"));
  assert.deepEqual(await texts(page, ".message:not(:has(.folded)) .author"), ["Ines", "Kofi"]);
});

test("OpenClaw's tool call stands with its result", async ({ page, site }) => {
  const content = [{ type: "text", text: "No such file" }];
  await inFiles(site, [
    from("Ines", "Read it"),
    said({ role: "assistant", content: [{ type: "toolCall", id: "c", name: "read", arguments: { path: "a.txt" } }] }),
    said({ role: "toolResult", toolCallId: "c", toolName: "read", content, isError: true }),
  ]);

  await page.reload();
  await follow(page.locator("a.title"));
  assert.match(await page.locator(".call").innerText(), /read failed.*"path": "a.txt".*Error\s+No such file/s);
});
