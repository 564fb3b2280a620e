// A small PNG that decoders accept.
import { crc32, deflateSync } from "node:zlib";

const SIDE = 64;
const SIGNATURE = Buffer.from("89504e470d0a1a0a", "hex");
const EIGHT_BIT_RGB = Buffer.from([8, 2, 0, 0, 0]);

function uint32(number) {
  const bytes = Buffer.alloc(4);
  bytes.writeUInt32BE(number);
  return bytes;
}

function chunk(type, ...parts) {
  const data = Buffer.concat(parts);
  const typed = Buffer.concat([Buffer.from(type), data]);
  return Buffer.concat([uint32(data.length), typed, uint32(crc32(typed))]);
}

// Each row starts with its filter, which is none.
const rows = Array.from({ length: SIDE }, (_, y) => Buffer.alloc(1 + 3 * SIDE, 4 * y).fill(0, 0, 1));

export const PICTURE = {
  name: "graph.png",
  bytes: Buffer.concat([
    SIGNATURE,
    chunk("IHDR", uint32(SIDE), uint32(SIDE), EIGHT_BIT_RGB),
    chunk("IDAT", deflateSync(Buffer.concat(rows))),
    chunk("IEND"),
  ]),
};
