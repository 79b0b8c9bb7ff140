// As much of a WebSocket client as Chromium needs, which sends only text and never pings.
// Node has its own from version 22.

import { randomBytes } from "node:crypto";
import { once } from "node:events";
import http from "node:http";

const [FINAL, MASKED, TEXT, CLOSE] = [0x80, 0x80, 1, 8];

function frame(text) {
  const payload = Buffer.from(text);
  const size = payload.length;
  const extra = size < 126 ? 0 : size < 65536 ? 2 : 8;
  const head = Buffer.alloc(2 + extra + 4); // ends in a mask of zeros, which changes nothing
  head[0] = FINAL | TEXT;
  head[1] = MASKED | { 0: size, 2: 126, 8: 127 }[extra];
  if (extra === 2) head.writeUInt16BE(size, 2);
  if (extra === 8) head.writeBigUInt64BE(BigInt(size), 2);
  return Buffer.concat([head, payload]);
}

/** Where the first frame's payload starts and ends, once its head has arrived. */
function bounds(data) {
  const start = { 126: 4, 127: 10 }[data[1]] ?? 2;
  if (data.length < start) return [start, Infinity];
  if (start === 2) return [start, start + data[1]];
  return [start, start + (start === 4 ? data.readUInt16BE(2) : Number(data.readBigUInt64BE(2)))];
}

export async function openWebSocket(url, onText, onClose) {
  const headers = {
    Connection: "Upgrade",
    Upgrade: "websocket",
    "Sec-WebSocket-Version": 13,
    "Sec-WebSocket-Key": randomBytes(16).toString("base64"),
  };
  const signal = AbortSignal.timeout(20_000);
  const request = http.get(url.replace(/^ws/, "http"), { headers, agent: false });
  request.on("response", () => request.destroy(new Error("not a WebSocket")));
  const [, socket] = await once(request, "upgrade", { signal }).catch((error) => {
    request.on("error", () => {}).destroy();
    throw error;
  });
  let data = Buffer.alloc(0);
  const pieces = [];
  socket.on("error", onClose).on("close", onClose);
  socket.on("data", (chunk) => {
    data = Buffer.concat([data, chunk]);
    for (let [start, end] = bounds(data); end <= data.length; [start, end] = bounds(data)) {
      if ((data[0] & 0x0f) === CLOSE) return socket.destroy();
      pieces.push(data.subarray(start, end));
      if (data[0] & FINAL) onText(Buffer.concat(pieces.splice(0)).toString());
      data = data.subarray(end);
    }
  });
  return { send: (text) => socket.write(frame(text)), close: () => socket.destroy() };
}
