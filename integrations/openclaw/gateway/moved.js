// A gateway whose state folder, and a threadmend whose config and data, are not in the default places.
// Its messages come through the gateway's own chat, because its Slack plugin takes pictures only from Slack's real hosts.
import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { join } from "node:path";
import { after, before, test } from "node:test";
import { startModel, textOf } from "./fake-model.js";
import { freePort, until } from "./loopback.js";
import { follow, prepareHome } from "./manual.js";
import { PICTURE } from "./picture.js";
import { ENV, HOME, run, start } from "./programs.js";
import { configureDaemon, configureGateway, SQLITE_ERA } from "./settings.js";
import { BOT_TOKEN, CHANNEL, OMAR, startSlack } from "./slack.js";

const SESSION_KEY = "agent:main:main";
const CAPTION = "Why does the walrus graph dip?";
const IN_SLACK = "The walrus cluster was down at noon";

Object.assign(ENV, {
  OPENCLAW_STATE_DIR: join(HOME, "moved state"),
  THREADMEND_CONFIG: join(HOME, "moved config/threadmend.toml"),
});

let slack, model, gateway;

const threadmend = async (...args) => JSON.parse(await run(["threadmend", ...args, "--json"]));

/** Has one turn, and waits until threadmend can read its answer. */
async function ask(message, attachments) {
  const since = model.requests.length;
  const params = { sessionKey: SESSION_KEY, message, attachments, idempotencyKey: randomUUID() };
  await run(["openclaw", "gateway", "call", "chat.send", "--timeout", "120000", "--params", JSON.stringify(params)]);
  await until(`the answer to "${message}"`, async () => {
    if (model.requests.length === since) return false;
    return (await threadmend("search", `model-answer-${model.requests.length}.`)).matches.length > 0;
  });
}

before(async () => {
  [slack, model] = [await startSlack(), await startModel()];
  prepareHome();
  configureDaemon({ port: await freePort(), slack, dataDir: "data" });
  const { ts } = await slack.post(OMAR, IN_SLACK, { channel: CHANNEL });
  // Only this command gets the token, which would make the gateway install its Slack plugin.
  await run(["env", `SLACK_BOT_TOKEN=${BOT_TOKEN}`, "threadmend", "sync", `slack:${CHANNEL}:${ts}`]);

  const port = await freePort();
  configureGateway({ port, model });
  await follow("With threadmend's store");
  gateway = await start(["openclaw", "gateway", "run"], `http://127.0.0.1:${port}`);
  const content = PICTURE.bytes.toString("base64");
  await ask(CAPTION, [{ type: "image", mimeType: "image/png", fileName: PICTURE.name, content }]);
});

after(async () => {
  await gateway?.stop();
  await Promise.all([slack?.close(), model?.close()]);
});

test("a message with a picture is in OpenClaw's history, and is found by its words", async () => {
  assert.match(JSON.stringify(model.requests[0].messages), /data:image\//, "the model is shown the picture");
  const { messages } = await threadmend("history", SESSION_KEY);
  const asked = messages.filter(({ role }) => role === "user");
  assert.equal(asked.length, 1);
  assert.ok(textOf(asked[0]).includes(CAPTION));
  // The SQLite era keeps only a reference to a file.
  const picture = SQLITE_ERA ? asked[0].__openclaw.media[0] : asked[0].content.find(({ type }) => type === "image");
  assert.equal(picture.contentType ?? picture.mimeType, "image/png");
  assert.equal((await threadmend("search", CAPTION)).matches.length, 1);
});

test("the manual's MCP command reads a moved state folder and a moved config", async () => {
  const names = model.requests[0].tools.map((tool) => tool.function.name);
  const tool = names.find((name) => /threadmend.*sessions_search/.test(name));
  model.callNext(tool, { query: "walrus" });
  await ask("What do we know so far?");
  const result = textOf(model.requests.at(-1).messages.findLast(({ role }) => role === "tool"));
  for (const text of [CAPTION, IN_SLACK]) assert.ok(result.includes(text), result);
});
