/** Reading values of unknown shape, and writing JSON that the daemon takes. */

export type Fields = Readonly<Record<string, unknown>>;

export function isFields(value: unknown): value is Fields {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** Anything that is no object has no fields. */
export function fields(value: unknown): Fields {
  return isFields(value) ? value : {};
}

/** Anything that is no array has no items. */
export function list(value: unknown): unknown[] {
  return Array.isArray(value) ? value : [];
}

export function text(value: unknown): string | undefined {
  return typeof value === "string" && value !== "" ? value : undefined;
}

/** Gives nothing for a text that is no JSON. */
export function parse(json: string): unknown {
  try {
    return JSON.parse(json);
  } catch {
    return undefined;
  }
}

/** `answer.slice(0, 2000)` can cut an emoji in half, and half of one is not valid Unicode. */
export function stringify(value: unknown): string {
  return JSON.stringify(value, (_, each) => (typeof each === "string" ? each.toWellFormed() : each));
}

/** A copy that later changes to `value` do not reach. */
export function copy(value: Fields): Record<string, unknown> {
  return JSON.parse(stringify(value));
}
