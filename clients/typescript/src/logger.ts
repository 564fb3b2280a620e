/** `console`, Bolt's logger and pino all fit. */
export interface Logger {
  warn(message: string): void;
  error(message: string): void;
}

export const consoleLogger: Logger = {
  warn: (message) => console.warn(`threadmend: ${message}`),
  error: (message) => console.error(`threadmend: ${message}`),
};

const MAX_REMEMBERED_WARNINGS = 1000;

/** Gives a function that logs each warning only the first time. */
export function warningOnce(log: Logger): (message: string) => void {
  const said = new Set<string>();
  return (message) => {
    if (said.has(message)) return;
    if (said.size >= MAX_REMEMBERED_WARNINGS) said.clear();
    said.add(message);
    log.warn(message);
  };
}
