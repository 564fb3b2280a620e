/** `console`, Bolt's logger and pino all fit. */
export interface Logger {
  warn(message: string): void;
  error(message: string): void;
}

export const consoleLogger: Logger = {
  warn: (message) => console.warn(`threadmend: ${message}`),
  error: (message) => console.error(`threadmend: ${message}`),
};
