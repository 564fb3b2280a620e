import assert from "node:assert/strict";
import { test } from "node:test";
import {
  AI_SDK,
  botWords,
  CALL,
  FOLLOW_UP,
  isAnswered,
  isGranted,
  nextConversation,
  QUESTION,
  RESULT,
  ROOT,
  recorded,
  SHARED,
  scene,
  THREAD,
} from "./scene.js";

test("the next turn has the tool calls and the answer", async (t) => {
  const { tm, say } = await scene(t);
  const sent = await tm.turn("slack", QUESTION, SHARED, async (turn) => {
    assert.deepEqual([turn.offline, turn.lost], [false, false]);
    assert.match(JSON.stringify(turn.conversation), /backup of db-2/);
    turn.add(CALL, RESULT);
    turn.meta.model = "m-1";
    return turn.posted(await say(turn, "*Nearly* full."), "**Nearly** full.");
  });

  const conversation = await nextConversation(tm);
  assert.deepEqual(conversation.slice(1, 3), [CALL, RESULT]);
  assert.deepEqual(botWords(conversation), ["**Nearly** full."]);
  const first = (await tm.call("turns.list", { sessionKey: THREAD })).turns.at(-1);
  assert.deepEqual([first.answers, first.meta], [[sent.ts], { model: "m-1" }]);
});

test("a post's text defaults to the platform's, and half an emoji does no harm", async (t) => {
  const { tm, say } = await scene(t);
  await tm.turn("slack", QUESTION, {}, async (turn) => {
    turn.posted(await say(turn, "First half."));
    turn.posted((await say(turn, "Done")).ts, "Done 🎉".slice(0, -1));
  });
  assert.deepEqual(await recorded(tm), ["First half.", "Done \ufffd"]);
});

test("an answer that was added and posted stands once", async (t) => {
  const { tm, say } = await scene(t);
  const answer = { role: "assistant", content: [{ type: "text", text: "Nearly full.\n" }] };
  await tm.turn("slack", QUESTION, SHARED, async (turn) => {
    turn.add(CALL, RESULT, answer);
    turn.posted(await say(turn, "Nearly full."));
  });
  assert.deepEqual((await nextConversation(tm)).slice(1, -1), [CALL, RESULT, answer]);
});

test("Anthropic's whole response is recorded as a request's message", async (t) => {
  const { tm, say } = await scene(t);
  const answer = { role: "assistant", content: [{ type: "text", text: "Nearly full." }] };
  await tm.turn("slack", QUESTION, { format: "anthropic" }, async (turn) => {
    turn.add({ id: "msg_1", type: "message", stop_reason: "end_turn", ...answer });
    turn.posted(await say(turn, "Nearly full."));
  });
  assert.deepEqual(await tm.turn("slack", FOLLOW_UP, { format: "anthropic" }, (turn) => turn.conversation[1]), answer);
});

test("a placeholder is left out, unless it is edited into an answer", async (t) => {
  const { tm, say, slack } = await scene(t);
  await tm.turn("slack", QUESTION, {}, async (turn) => {
    turn.seen(await say(turn, "Thinking..."));
    const { channel, ts } = await turn.seen(await say(turn, "Writing..."));
    for (const text of ["Nearly", "Nearly full."]) turn.posted(await slack("chat.update", { channel, ts, text }));
  });
  await tm.call("threads.sync", { thread: THREAD });
  assert.deepEqual(await recorded(tm), ["Nearly full."]);
});

test("silence is an answer, and abandoning is not", async (t) => {
  const { tm } = await scene(t);
  assert.deepEqual([await isGranted(tm, QUESTION), await isGranted(tm, QUESTION)], [true, true]);
  await tm.turn("slack", QUESTION, {}, () => {});
  assert.ok(await isAnswered(tm, QUESTION));
});

test("an exception keeps the posts and leaves the question open", async (t) => {
  const { tm, say } = await scene(t);
  const failing = tm.turn("slack", QUESTION, AI_SDK, async (turn) => {
    turn.add(CALL, RESULT);
    turn.posted(await say(turn, "Nearly full."), "**Nearly** full.");
    turn.add({ role: "assistant", content: "This was never posted." });
    throw new Error("the bot's own");
  });
  await assert.rejects(failing, /the bot's own/);
  assert.deepEqual(await recorded(tm), ["**Nearly** full."]);
  assert.ok(await isGranted(tm, QUESTION));
});

test("a refused commit is thrown, but its posts are kept", async (t) => {
  const { tm, say } = await scene(t);
  const refused = tm.turn("slack", QUESTION, AI_SDK, async (turn) => {
    turn.add(RESULT);
    turn.posted(await say(turn, "Nearly full."));
  });
  await assert.rejects(refused, { code: "invalid_params", message: /call_1/ });
  assert.ok(await isAnswered(tm, QUESTION));
  assert.deepEqual(botWords(await nextConversation(tm)), ["Nearly full."]);
});

test("a reset inside the turn does not lose the answer", async (t) => {
  const { tm, say, logged } = await scene(t);
  await tm.turn("slack", QUESTION, AI_SDK, async (turn) => {
    await tm.call("sessions.reset", { sessionKey: turn.thread, after: turn.trigger });
    turn.posted(await say(turn, "Forgotten."));
  });
  assert.doesNotMatch(JSON.stringify(await nextConversation(tm)), /backup/);
  assert.deepEqual(await recorded(tm), ["Forgotten."]);
  assert.deepEqual(logged, []);
});

test("a post that nobody recorded is adopted, unless the bot opts out", async (t) => {
  const { tm, slack } = await scene(t);
  await slack("chat.postMessage", { channel: "C0OPS", thread_ts: ROOT, text: "Lost in a crash." });
  await tm.turn("slack", QUESTION, { sessionKey: "strict", ownPosts: false }, () => {});
  await tm.turn("slack", QUESTION, {}, () => {});
  assert.deepEqual([await recorded(tm, "strict"), await recorded(tm)], [[], ["Lost in a crash."]]);
});

test("a bot with its own history gets only what it has not seen", async (t) => {
  const { tm } = await scene(t);
  assert.match(await tm.turn("slack", QUESTION, {}, (turn) => turn.text), /backup of db-2/);
  assert.equal(await tm.turn("slack", FOLLOW_UP, {}, (turn) => turn.text), "");
});

test("misuse is named with its cure", async (t) => {
  const { tm } = await scene(t);
  await assert.rejects(tm.turn("slack", QUESTION, assert.fail), /needs a callback/);
  await assert.rejects(tm.turn("slack", QUESTION, { claimMs: 0 }, assert.fail), /above 0/);
  await assert.rejects(tm.turn("slack", QUESTION, { max_chars: 1 }, assert.fail), /max_chars/);
  const ended = await tm.turn("slack", QUESTION, {}, (turn) => {
    assert.throws(() => turn.conversation, /pass a format/);
    assert.throws(() => turn.posted(Promise.resolve(), "text"), /awaited/);
    assert.throws(() => turn.posted("1770000030.000100"), /has no text/);
    assert.throws(() => turn.add([CALL, RESULT]), /add\(\.\.\.array\)/);
    return turn;
  });
  assert.throws(() => ended.posted("1770000030.000100", "late"), /has ended/);
});

test("a meta that is not JSON rejects, but the question is answered", async (t) => {
  const { tm, say } = await scene(t);
  const answering = tm.turn("slack", QUESTION, {}, async (turn) => {
    turn.meta.tokens = 12n;
    await turn.posted(await say(turn, "Nearly full."));
  });
  await assert.rejects(answering, /BigInt/);
  assert.ok(await isAnswered(tm, QUESTION));
});
