// Listens for kernels on a private socket or named pipe, and says where in a file that only this user can read.

import { Buffer } from "node:buffer";
import { randomBytes, timingSafeEqual } from "node:crypto";
import { once } from "node:events";
import fs from "node:fs";
import net from "node:net";
import os from "node:os";
import path from "node:path";
import process from "node:process";

/** @import { Json, Listener, Peer } from "./types.js" */

const LONGEST_GREETING = 1000; // characters that a peer may send before its token
const LONGEST_LINE = 64_000_000;

/** @param {number} bytes */
const randomHex = (bytes) => randomBytes(bytes).toString("hex");

/**
 * @param {unknown} given
 * @param {string} token
 */
function isToken(given, token) {
  const bytes = Buffer.from(String(given));
  return bytes.length === token.length &&
    timingSafeEqual(bytes, Buffer.from(token));
}

/**
 * Reads a peer's lines of JSON. The first must hold the token, and anything else ends the connection.
 * @param {net.Socket} socket
 * @param {string} token
 * @param {(peer: Peer) => Listener} admit
 */
function talk(socket, token, admit) {
  /** @type {Peer} */
  const peer = {
    send: (message) => peer.isClosed || socket.write(`${JSON.stringify(message)}\n`),
    close: () => socket.destroy(),
    get isClosed() {
      return socket.destroyed;
    },
  };
  /** @type {Listener | undefined} */
  let listener;
  let unfinished = "";

  /** @param {Json} message */
  function take(message) {
    if (listener) listener.onMessage(message);
    else if (isToken(message.token, token)) listener = admit(peer);
    else peer.close();
  }

  socket.setEncoding("utf8");
  socket.on("data", (text) => {
    const lines = String(text).split("\n");
    lines[0] = unfinished + lines[0];
    unfinished = lines.pop() ?? "";
    try {
      for (const line of lines) if (!peer.isClosed) take(JSON.parse(line));
    } catch {
      peer.close();
    }
    const longest = listener ? LONGEST_LINE : LONGEST_GREETING;
    if (unfinished.length > longest) peer.close();
  });
  socket.on("error", peer.close);
  socket.on("close", () => listener?.onClose());
}

/**
 * Writes the file that `runtime/announcements.py` reads, and returns its path.
 * @param {Json} fields
 */
function announce(fields) {
  const folder = process.env.SQUILLA_RUNTIME_DIR ||
    path.join(os.homedir(), ".cache", "squilla_nb", "run");
  fs.mkdirSync(folder, { recursive: true, mode: 0o700 });
  const file = path.join(folder, `vscode-${randomHex(8)}.json`);
  const all = { ...fields, pid: process.pid, host: os.hostname() };
  fs.writeFileSync(`${file}.new`, JSON.stringify(all), { mode: 0o600 });
  fs.renameSync(`${file}.new`, file);
  return file;
}

/**
 * Gives each peer that has the token to `admit`. Returns a function that stops listening.
 * @param {(peer: Peer) => Listener} admit
 */
export async function listen(admit) {
  const token = randomHex(32);
  const folder = process.platform === "win32" ? undefined : fs.mkdtempSync(path.join(os.tmpdir(), "squilla-")); // only this user can enter it
  const address = folder ? path.join(folder, "link") : `\\\\.\\pipe\\squilla-${randomHex(16)}`;
  const server = net.createServer((socket) => talk(socket, token, admit));
  await once(server.listen(address), "listening");
  const file = announce({ address, token });
  return () => {
    server.close();
    fs.rmSync(file, { force: true });
    if (folder) fs.rmSync(folder, { recursive: true, force: true });
  };
}
