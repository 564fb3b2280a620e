/** Short names for the types that are generated from the daemon's OpenAPI document. */

import type { components, operations } from "./schema.js";

export type Method = keyof operations;
export type Params<M extends Method> = operations[M]["requestBody"]["content"]["application/json"];
export type Result<M extends Method> = operations[M]["responses"][200]["content"]["application/json"];
export type Schemas = components["schemas"];
export type Begun = Result<"turn.begin">;
