// The DevTools connection to this job's browser.

import { EventEmitter } from "node:events";
import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { openWebSocket } from "./websocket.js";

/** Each job has a home of its own. */
export const FOLDER = path.join(os.homedir(), ".cache", "browser-tools");
const STATE = path.join(FOLDER, "state.json");

export function saveState(state) {
  fs.writeFileSync(`${STATE}.${process.pid}`, JSON.stringify(state));
  fs.renameSync(`${STATE}.${process.pid}`, STATE);
}

/** Emits the protocol's events by name. */
class Browser extends EventEmitter {
  #socket;
  #waiting = new Map();
  #lastId = 0;
  #failure;

  async open() {
    this.state = JSON.parse(fs.readFileSync(STATE));
    // The address ends in a random id, so another job's browser on the same port refuses it.
    this.#socket = await openWebSocket(
      this.state.endpoint,
      (text) => this.#receive(JSON.parse(text)),
      () => this.fail(new Error("The browser closed. Run browser-start.js.")),
    );
    return this;
  }

  #receive({ id, result, error, method, params }) {
    if (method) this.emit(method, params);
    else this.#waiting.get(id)?.(error && new Error(error.message), result);
  }

  /** End every call, present and future, with `error`. */
  fail(error) {
    this.#failure ??= error;
    for (const settle of this.#waiting.values()) settle(this.#failure);
  }

  send(method, params = {}, { sessionId, seconds = 30 } = {}) {
    if (this.#failure) return Promise.reject(this.#failure);
    const id = ++this.#lastId;
    return new Promise((resolve, reject) => {
      const settle = (error, result) => {
        clearTimeout(timer);
        this.#waiting.delete(id);
        return error ? reject(error) : resolve(result);
      };
      const remedy = "If a dialog or a loop holds it, leave it with browser-nav.js URL --new.";
      const late = new Error(`The page did not answer in ${seconds} s. ${remedy}`);
      const timer = setTimeout(settle, seconds * 1000, late);
      this.#waiting.set(id, settle);
      this.#socket.send(JSON.stringify({ id, method, params, sessionId }));
    });
  }

  close() {
    this.#socket.close();
  }
}

/** The browser that browser-start.js started, or nothing if it is not running. */
export function connect() {
  return new Browser().open().catch(() => undefined);
}
