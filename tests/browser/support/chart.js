// The demo's image.

import { readFileSync } from "node:fs";

export const PNG = readFileSync(new URL("../../../src/replay/demo-chart.png", import.meta.url));
export const PNG_SIZE = [PNG.readUInt32BE(16), PNG.readUInt32BE(20)];
