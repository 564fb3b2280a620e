export { type ClientOptions, type PostOptions, Threadmend } from "./client.js";
export { ThreadmendError, Unavailable } from "./errors.js";
export type { Logger } from "./logger.js";
export type { Method, Params, Result, Schemas } from "./methods.js";
export type { MissedOptions, MissedTurn } from "./missed.js";
export type { TurnOptions } from "./options.js";
export type { Where } from "./platforms/adapter.js";
export type { Platform } from "./platforms/index.js";
export type { Turn } from "./turn.js";
