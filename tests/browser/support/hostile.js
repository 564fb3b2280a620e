// A daemon whose every name, message, file and key tries to be more than text.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { PNG } from "./chart.js";
import { startReplayed } from "./programs.js";

/** If any of it is parsed as HTML, an element has `data-injected`. */
export const markup = (place) => `"'></title><img data-injected src=x onerror=alert('${place}')>`;
export const NAME = markup("name");
export const KEY = `${markup("key")}&family=1#${"k".repeat(120)}`;
export const SCRIPT = "<script data-injected>alert('message')</script>";

const SVG = `<svg xmlns="http://www.w3.org/2000/svg" onload="alert('svg')"/>`;
export const FILES = {
  png: { name: `${markup("image")}.png`, mimetype: "image/png", body: PNG },
  svg: { name: "drawing.svg", mimetype: "image/svg+xml", body: Buffer.from(SVG) },
  html: { name: `${markup("file")}.html`, mimetype: "text/html", body: Buffer.from(SCRIPT) },
  disguised: { name: "disguised.png", mimetype: "image/png", body: Buffer.from(`${SVG}\n`) },
};

/** It serves the files, and is the other origin that the messages point to. */
async function startFileHost() {
  const server = createServer((request, response) => {
    const file = FILES[request.url.slice(1)];
    response.writeHead(file ? 200 : 404, { "content-type": file?.mimetype ?? "text/plain" }).end(file?.body);
  });
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  return `http://127.0.0.1:${server.address().port}`;
}

function recording(elsewhere) {
  const ts = (index) => `${Math.floor(Date.now() / 1000) - 600 + index}.000100`;
  const escaped = (text) => text.replaceAll("<", "&lt;").replaceAll(">", "&gt;");
  const files = Object.entries(FILES).map(([id, { name, mimetype, body }]) => {
    return { id, name, mimetype, size: body.length, url_private: `${elsewhere}/${id}` };
  });
  const posts = [
    { text: escaped(SCRIPT) },
    { text: `<javascript:alert('link')|a Slack link> ![pixel](${elsewhere}/pixel.png)` },
    { text: "The files", files },
    { text: `<@U0BOT> ${escaped(markup("mention"))} ${"w".repeat(300)}` },
  ];
  const root = ts(0);
  return {
    thread: `slack:C0HOSTILE:${root}`,
    self: ["U0BOT", "B0BOT"],
    names: { U0BOT: "Mender", U0EVE: NAME, C0HOSTILE: markup("channel") },
    messages: posts.map((post, index) => ({ ts: index ? ts(index) : root, thread_ts: root, user: "U0EVE", ...post })),
  };
}

function turn(elsewhere) {
  const image = (source) => ({ type: "image", source });
  const text = [
    "[a Markdown link](javascript:alert('link')) <JaVaScRiPt:alert('autolink')> [a page](data:text/html,x)",
    `[titled](${elsewhere}/page "\\"><b data-injected>") [local](/sign-out)`,
    `<link data-injected rel=stylesheet href=${elsewhere}/style.css>`,
    `<meta data-injected http-equiv=refresh content="0;${elsewhere}/refresh">`,
    `\`\`\`${markup("language")}\n${"c".repeat(300)}\n\`\`\``,
    `${"| heading ".repeat(20)}|\n${"|:-:".repeat(20)}|\n${"| cell ".repeat(20)}|`,
  ];
  const content = [
    { type: "text", text: text.join("\n\n") },
    { type: "toolCall", name: markup("tool"), arguments: { input: SCRIPT } },
    image({ type: "url", url: `${elsewhere}/remote.png` }),
    image({ type: "base64", media_type: "image/png", data: FILES.svg.body.toString("base64") }),
    image({ type: "base64", media_type: "image/png", data: PNG.toString("base64", 0, 12) + markup("base64") }),
  ];
  return { role: "assistant", content };
}

/** The archive and the active transcript both hold all of it. */
export async function startHostile() {
  const elsewhere = await startFileHost();
  const recorded = recording(elsewhere);
  const site = await startReplayed(recorded, [elsewhere]);
  const session = { thread: recorded.thread, sessionKey: KEY };
  const fill = async () => {
    const { status, batchId } = await site.call("turn.begin", session);
    assert.equal(status, "complete");
    await site.call("turn.commit", { ...session, batchId, turns: [turn(elsewhere)], meta: { note: SCRIPT } });
  };
  try {
    await fill();
    await site.call("sessions.reset", session);
    await fill();
  } catch (error) {
    await site.stop();
    throw error;
  }
  return { ...site, elsewhere };
}
