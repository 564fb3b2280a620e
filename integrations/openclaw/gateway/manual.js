// Installs by running the manual's own commands, so that the manual cannot drift from what works.
import { cpSync, existsSync, mkdirSync, readFileSync, symlinkSync } from "node:fs";
import { basename, join } from "node:path";
import { BIN, HOME, run } from "./programs.js";
import { SQLITE_ERA } from "./settings.js";

const REPOSITORY = join(import.meta.dirname, "../../..");
const CHECKOUT = join(HOME, "checkout");

/** Gives the scratch home what the manual starts from: the binary on PATH and a fresh checkout. */
export function prepareHome() {
  if (existsSync(BIN)) return;
  mkdirSync(BIN);
  symlinkSync(process.env.THREADMEND_BIN, join(BIN, "threadmend"));
  cpSync(join(REPOSITORY, "integrations"), join(CHECKOUT, "integrations"), {
    recursive: true,
    filter: (path) => basename(path) !== "node_modules",
  });
}

/** Runs the first shell block under a heading of docs/openclaw.md. */
export async function follow(heading) {
  const page = readFileSync(join(REPOSITORY, "docs/openclaw.md"), "utf8");
  const section = page.split(/^###? /m).find((text) => text.startsWith(`${heading}\n`));
  const commands = section?.match(/```sh\n(.*?)```/s)?.[1];
  if (!commands) throw new Error(`docs/openclaw.md has no commands under "${heading}"`);
  // The manual tells users of older versions to leave this flag out.
  await run(["sh", "-ec", SQLITE_ERA ? commands : commands.replace(" --accept-capabilities", "")], CHECKOUT);
}
