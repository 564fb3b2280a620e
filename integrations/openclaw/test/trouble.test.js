import assert from "node:assert/strict";
import { rmSync, writeFileSync } from "node:fs";
import { test } from "node:test";
import { host, refusal, SESSION, TOKEN } from "./host.js";

const answering = (answer) => (claw) => Object.assign(claw.answers, { "turn.begin": answer });

for (const [trouble, cause, line] of [
  ["a stopped daemon", (claw) => claw.daemon.close(), /cannot be reached/],
  ["a silent daemon", answering(() => {}), /did not answer in time/],
  ["an answer that stalls", answering((_, response) => void response.write("{")), /did not answer in time/],
  ["an answer that is not JSON", answering((_, response) => void response.end("<html>")), /not a threadmend result/],
  ["a redirect", answering((_, response) => void response.writeHead(307, { location: "/" }).end()), /answered 307/],
  ["an error that quotes the token", answering(refusal(401, "unauthorized", `bad\n${TOKEN}`)), /401: bad \[token\]/],
  ["a missing token file", (claw) => rmSync(claw.tokenFile), /no token in THREADMEND_TOKEN or /],
  ["a token file of two lines", (claw) => writeFileSync(claw.tokenFile, `${TOKEN}\nx`), /does not hold a token/],
]) {
  test(`${trouble} costs the turn its block and one log line`, async (t) => {
    const claw = await host(t, { timeoutMs: 1000 });
    await cause(claw);
    claw.receive("101.0");
    assert.equal(await claw.prompt(), undefined);
    await claw.finish();
    assert.equal(claw.log.length, 1);
    assert.match(claw.log[0], line);
    assert.doesNotMatch(claw.log[0], new RegExp(`\n|${TOKEN}`));
  });
}

test("a partial read is used, and its reason is logged", async (t) => {
  const claw = await host(t);
  const reason = { code: "rate_limited", message: "try later" };
  claw.answers["turn.begin"] = () => ({ ...SESSION, batchId: "b", status: "partial", reason, text: "some of it" });
  claw.receive("101.0");
  assert.deepEqual(await claw.prompt(), { prependContext: "some of it" });
  assert.deepEqual(claw.log, [`threadmend: the read of ${SESSION.thread} is partial: try later`]);
});

test("a refused commit or reset is logged, and the next turn has its block", async (t) => {
  const claw = await host(t);
  claw.answers["turn.commit"] = refusal(409, "conflict");
  claw.answers["sessions.reset"] = refusal(500, "internal");
  claw.receive("101.0");
  await claw.prompt();
  await claw.finish();
  await claw.end("new");
  assert.deepEqual(await claw.prompt(), { prependContext: "the block" });
  assert.match(claw.log.join("\n"), /^.*not committed.*409.*\n.*not passed on.*500.*$/);
});

test("the token is read for each call, from the environment first", async (t) => {
  const claw = await host(t);
  claw.receive("101.0");
  await claw.prompt();
  writeFileSync(claw.tokenFile, "rotated");
  await claw.prompt();
  process.env.THREADMEND_TOKEN = "from-env";
  t.after(() => delete process.env.THREADMEND_TOKEN);
  await claw.prompt();
  assert.deepEqual(claw.tokens, [`Bearer ${TOKEN}`, "Bearer rotated", "Bearer from-env"]);
});
