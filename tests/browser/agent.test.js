// An agent's work: its calls and their results, and the turns that are cut off or wait for a person.

import assert from "node:assert/strict";
import { begin, numbered, sync } from "./support/bot.js";
import { explain, follow, link, openLastTurn, openSession, search, testsOf } from "./support/browser.js";
import { PNG, PNG_SIZE } from "./support/chart.js";
import { startDaemon } from "./support/programs.js";
import { assertShows, decodedSize, outline, texts } from "./support/reading.js";
import { BOT, HOUR_MS } from "./support/slack.js";

async function fill(site) {
  return { talk: await site.slack.thread("C0OPS", "U0INES", `<@${BOT}> is the replica well?`, { agoMs: HOUR_MS }) };
}

const test = testsOf(() => startDaemon({ fill }));
const [QUERY, LOG, BASE64] = [{ host: "db-2" }, 'It says "lag"\nand stops', PNG.toString("base64")];

const use = (id, name = id) => ({ type: "tool_use", id, name, input: QUERY });
const result = (id, content, more) => ({ type: "tool_result", tool_use_id: id, content, ...more });
const bot = (...content) => ({ role: "assistant", content });
const tools = (...content) => ({ role: "user", content });
const step = (id, content = "Done") => [bot(use(id)), tools(result(id, content))];

const ask = (site, params) => begin(site, site.talk, { trigger: site.talk.root, format: "anthropic", ...params });
const call = (page, name) => page.locator(".call", { hasText: `Tool call ${name}` });

/** In each API's words: a call of `logs` that gives text, and one of `chart` that gives a picture, answered first. */
const STEPS = {
  anthropic: [
    bot(use("a", "logs"), use("b", "chart")),
    tools(
      result("b", [{ type: "image", source: { type: "base64", media_type: "image/png", data: BASE64 } }]),
      result("a", LOG),
    ),
  ],
  "openai-responses": [
    { type: "function_call", call_id: "a", name: "logs", arguments: JSON.stringify(QUERY) },
    { type: "function_call", call_id: "b", name: "chart", arguments: "{}" },
    {
      type: "function_call_output",
      call_id: "b",
      output: [{ type: "input_image", image_url: `data:image/png;base64,${BASE64}` }],
    },
    { type: "function_call_output", call_id: "a", output: LOG },
  ],
  "ai-sdk": [
    bot(
      { type: "tool-call", toolCallId: "a", toolName: "logs", input: QUERY },
      { type: "tool-call", toolCallId: "b", toolName: "chart", input: {} },
    ),
    {
      role: "tool",
      content: [
        {
          type: "tool-result",
          toolCallId: "b",
          toolName: "chart",
          output: { type: "content", value: [{ type: "media", mediaType: "image/png", data: BASE64 }] },
        },
        { type: "tool-result", toolCallId: "a", toolName: "logs", output: { type: "text", value: LOG } },
      ],
    },
  ],
};

for (const [format, steps] of Object.entries(STEPS)) {
  test(`each call stands with its arguments and its text or picture, from ${format}`, async ({ page, site }) => {
    await (await ask(site, { format })).answer("It lags.", { steps });

    await openSession(page, site.talk.thread);
    assert.deepEqual(await texts(call(page, "logs"), "pre"), [JSON.stringify(QUERY, null, 2), LOG]);
    assert.ok(!(await page.content()).includes(BASE64.slice(0, 40)), "the picture is not shown as text");
    assert.deepEqual(await decodedSize(call(page, "chart").getByRole("img")), PNG_SIZE);
    assert.deepEqual(new Set(await texts(page, ".author")), new Set(["Ines", "Mender"]));
  });
}

test("a call of Chat Completions stands with its result, whose JSON is indented", async ({ page, site }) => {
  const logs = { id: "a", type: "function", function: { name: "logs", arguments: JSON.stringify(QUERY) } };
  const steps = [
    { role: "assistant", content: null, tool_calls: [logs] },
    { role: "tool", tool_call_id: "a", content: '{"lag":40}' },
  ];
  await (await ask(site, { format: "openai" })).answer("It lags.", { steps });

  await openSession(page, site.talk.thread);
  assert.deepEqual(await texts(call(page, "logs"), "pre"), [JSON.stringify(QUERY, null, 2), '{\n  "lag": 40\n}']);
});

test("a failed call shows its error, and reasoning is folded", async ({ page, site }) => {
  const thought = { type: "thinking", thinking: "The traces would tell.", signature: "made-up" };
  const steps = [bot(thought, use("traces")), tools(result("traces", "403: no access", { is_error: true }))];
  await (await ask(site)).answer("I cannot tell.", { steps });

  await openSession(page, site.talk.thread);
  assert.match(await call(page, "traces").innerText(), /traces failed.*Error\s+403: no access/s);
  assert.equal(await page.getByText(thought.thinking).isVisible(), false);
  await page.getByText("Reasoning").click();
  assert.equal(await page.getByText(thought.thinking).isVisible(), true);
});

test("a long result can be read to its end, also after a reset", async ({ page, site }) => {
  const log = numbered("line", 2000).join("\n");
  await (await ask(site)).answer("It is long.", { steps: step("logs", log) });
  await openSession(page, site.talk.thread);
  await site.call("sessions.reset", { sessionKey: site.talk.thread });

  await follow(link(page, `Read all ${log.length} characters`));
  assert.deepEqual(await texts(page, "pre"), [log]);
});

test("the bot has one name, in the transcript, the turn, a hit and Explain", async ({ page, site }) => {
  await (await ask(site)).answer("It lags.", { steps: step("logs") });

  await openSession(page, site.talk.thread);
  const names = await texts(page, ".assistant .author");
  await openLastTurn(page);
  names.push(...(await texts(page, 'h2:text-is("Answer") + ul .author')));
  await search(page, "It lags");
  names.push(...(await texts(page, ".rows .author")));
  await explain(page, site.talk.link);
  names.push(...(await texts(page, "tr:last-child .author")));
  assert.deepEqual(names, Array(5).fill("Mender"));
});

test("steps say whose they are: the asker's, everyone's, or nobody's once the question is gone", async ({
  page,
  site,
}) => {
  const triggers = [];
  for (const [user, share] of [
    ["U0KOFI", false],
    ["U0MIKA", true],
  ]) {
    triggers.push(await site.talk.reply(user, "And now?"));
    await (await ask(site, { trigger: triggers.at(-1) })).answer("It lags.", { steps: step("logs"), share });
  }
  const whose = () => page.locator(".tag", { hasText: /^steps/ }).allInnerTexts();

  await openSession(page, site.talk.thread);
  assert.deepEqual(await whose(), ["steps for Kofi only", "steps shared with all"]);

  await site.slack.delete(triggers[0]);
  await sync(site, site.talk);
  await page.reload();
  assert.deepEqual(await whose(), ["steps withheld", "steps shared with all"]);
});

test("an interrupted turn's steps are marked, and so is the turn that resumes it", async ({ page, site }) => {
  await (await ask(site)).record([bot(use("restart"))]);

  await openSession(page, site.talk.thread);
  assert.match((await outline(page)).at(-1), /turn not finished$/);
  await assertShows(call(page, "restart"), "no result recorded");

  await (await ask(site)).answer("It is back.");
  await page.reload();
  assert.equal((await outline(page)).at(-2), "Turn, resumed after an interruption");
  await openLastTurn(page);
  await assertShows(page.locator("h1 + .line"), "resumed after an interruption");
});

test("a call waits for approval until a click's turn gives its result", async ({ page, site }) => {
  const approve = { type: "button", action_id: "approve", text: { type: "plain_text", text: "Approve" } };
  const post = { agoMs: HOUR_MS / 2, blocks: [{ type: "actions", elements: [approve] }] };
  const asked = await (await ask(site)).answer("May I restart it?", { steps: [bot(use("restart"))], post });

  await openSession(page, site.talk.thread);
  await assertShows(call(page, "restart"), "waits for approval");

  const event = await site.slack.click(asked, "U0KOFI", "Approve");
  const approved = await begin(site, site.talk, { platform: "slack", event, format: "anthropic" });
  await approved.answer("It is back.", { steps: [tools(result("restart", "Restarted"))] });
  await page.reload();
  assert.match(await call(page, "restart").innerText(), /^Tool call restart\n.*Result\s+Restarted/s);
  assert.deepEqual((await outline(page)).slice(-3, -1), ["Kofi, clicked a button", "Turn"]);
  assert.deepEqual(await texts(page, ".answers"), ["In answer to Mender: May I restart it?"]);
});

test("a command is shown as one, and its unposted answer as the asker's", async ({ page, site }) => {
  const [thread, event] = ["slack:C0OPS", await site.slack.command("C0OPS", "U0KOFI", "/status db-2")];
  const turn = await begin(site, { thread }, { platform: "slack", event, format: "anthropic" });
  await turn.commit({ turns: [{ role: "assistant", content: "It lags." }] });

  await openSession(page, thread);
  assert.deepEqual((await outline(page)).slice(-3), [
    "Kofi, ran a command",
    "Turn",
    "Mender, our bot, saved by the bot, not posted, steps for Kofi only",
  ]);
  assert.deepEqual((await texts(page, ".content")).slice(-2), ["/status db-2", "It lags."]);
});
