/** Reads the objects of Bolt and discord.js by their shape, so that neither is a dependency. */

import type { Adapter, Post, Where } from "./adapter.js";
import { discord } from "./discord.js";
import { matrix } from "./matrix.js";
import { slack } from "./slack.js";

export type Platform = keyof Where;

const ADAPTERS: { [P in Platform]: Adapter<Where[P]> } = { slack, discord, matrix };

export function adapterFor<P extends Platform>(platform: P): Adapter<Where[P]> {
  if (!Object.hasOwn(ADAPTERS, platform)) {
    throw new TypeError(`"${platform}" is no platform; use one of ${Object.keys(ADAPTERS).join(", ")}`);
  }
  return ADAPTERS[platform];
}

export function threadName(platform: Platform, account: string | undefined, path: string): string {
  return account ? `${platform}@${account}:${path}` : `${platform}:${path}`;
}

export function platformOf(thread: string): string {
  return thread.slice(0, thread.search(/[@:]/));
}

export function pathOf(thread: string): string {
  return thread.slice(thread.indexOf(":") + 1);
}

export function readPost(platform: Platform, sent: unknown): Post {
  const post = typeof sent === "string" && sent !== "" ? { id: sent } : adapterFor(platform).readPost(sent);
  if (!post) {
    throw new TypeError(
      `this has no ${platform} message id; pass the awaited result of the call that posted, or the id as a string`,
    );
  }
  return post;
}

export function textOf(post: Post, given: string | undefined): string {
  const text = given ?? post.text;
  if (typeof text !== "string" || text.trim() === "") {
    throw new TypeError(`the post ${post.id} has no text; pass a string that says what it shows`);
  }
  return text;
}
