#!/usr/bin/env node
/** Builds the npm packages: one for each program that it is given, and the client, which depends on those. */

import { execFileSync } from "node:child_process";
import { chmodSync, copyFileSync, cpSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, join, resolve } from "node:path";
import { fileURLToPath } from "node:url";

const SYSTEMS = ["linux-x64", "linux-arm64", "darwin-x64", "darwin-arm64"];
const USAGE = `usage: packaging/npm.mjs FOLDER [SYSTEM=]PROGRAM...
SYSTEM is this machine's by default, or one of ${SYSTEMS.join(", ")}.`;
const CLIENT = fileURLToPath(new URL("../clients/typescript", import.meta.url));
const { scripts, devDependencies, ...manifest } = JSON.parse(readFileSync(join(CLIENT, "package.json"), "utf8"));

function npm(folder, ...words) {
  execFileSync("npm", [...words, "--silent"], { cwd: folder, stdio: "inherit" });
}

function pack(folder, fields, destination) {
  writeFileSync(join(folder, "package.json"), `${JSON.stringify(fields, null, 2)}\n`);
  npm(folder, "pack", "--pack-destination", destination);
}

function packProgram({ system, program }, scratch, destination) {
  const folder = join(scratch, system);
  const [os, cpu] = system.split("-");
  mkdirSync(folder);
  copyFileSync(join(CLIENT, "LICENSE"), join(folder, "LICENSE"));
  copyFileSync(program, join(folder, "threadmend"));
  chmodSync(join(folder, "threadmend"), 0o755);
  const { version, license } = manifest;
  const description = `The threadmend program for ${system}`;
  const limits = { os: [os], cpu: [cpu], ...(os === "linux" && { libc: ["glibc"] }) };
  // Yarn would otherwise keep it in an archive, from which it cannot be run.
  pack(
    folder,
    { name: `@threadmend/${system}`, version, description, license, ...limits, preferUnplugged: true },
    destination,
  );
}

/** The dependencies are added only here, so that an install from the checkout asks no registry for them. */
function packClient(programs, scratch, destination) {
  const folder = join(scratch, "client");
  cpSync(CLIENT, folder, { recursive: true, filter: (path) => !["node_modules", "dist"].includes(basename(path)) });
  npm(folder, "run", "prepare");
  const versions = programs.map(({ system }) => [`@threadmend/${system}`, manifest.version]);
  pack(folder, { ...manifest, optionalDependencies: Object.fromEntries(versions) }, destination);
}

function readProgram(argument) {
  const [, system = `${process.platform}-${process.arch}`, program] = /^(?:([\w-]+)=)?(.*)$/s.exec(argument);
  return { system, program };
}

const [folder, ...named] = process.argv.slice(2);
const programs = named.map(readProgram);
if (programs.length === 0 || programs.some(({ system }) => !SYSTEMS.includes(system))) {
  console.error(USAGE);
  process.exit(2);
}
const destination = resolve(folder);
const scratch = mkdtempSync(join(tmpdir(), "threadmend-npm-"));
try {
  mkdirSync(destination, { recursive: true });
  for (const program of programs) packProgram(program, scratch, destination);
  packClient(programs, scratch, destination);
} finally {
  rmSync(scratch, { recursive: true });
}
