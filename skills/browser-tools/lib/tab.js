import fs from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { pathToFileURL } from "node:url";
import { connect, saveState } from "./browser.js";

const LOAD_SECONDS = 15;

/** A URL from what people type: a URL, the path of a file, or a bare host. */
export function address(text) {
  if (/^([a-z]+:\/\/|about:|data:)/i.test(text)) return text;
  if (fs.existsSync(text) || /^[./]/.test(text)) return pathToFileURL(text).href;
  return `${/^(localhost|[\d.]+)(:|\/|$)/.test(text) ? "http" : "https"}://${text}`;
}

class Tab {
  #loading = false;
  #requests = new Set();
  #lastActivity = Date.now();
  /** The HTTP status of the last page that this script loaded. */
  status;

  constructor(browser, id, sessionId) {
    Object.assign(this, { browser, id, sessionId });
    const onOwn = (event, act) => browser.on(event, (it) => it.frameId === id && act(it));
    onOwn("Page.frameStartedLoading", () => (this.#loading = true));
    onOwn("Page.frameStoppedLoading", () => (this.#loading = false));
    onOwn("Network.responseReceived", ({ type, response }) => {
      if (type === "Document") this.status = response.status;
    });
    const track = (event, change) =>
      browser.on(`Network.${event}`, ({ requestId }) => {
        this.#requests[change](requestId);
        this.#lastActivity = Date.now();
      });
    track("requestWillBeSent", "add");
    track("loadingFinished", "delete");
    track("loadingFailed", "delete");
    // An open dialog stops the page, and nobody is there to close it.
    browser.on("Page.javascriptDialogOpening", ({ type, message, defaultPrompt: promptText }) => {
      console.error(`Accepted a dialog (${type}): ${message}`);
      this.send("Page.handleJavaScriptDialog", { accept: true, promptText }).catch(() => {});
    });
    browser.on("Inspector.targetCrashed", () =>
      browser.fail(new Error("The tab crashed. Open another with browser-nav.js URL --new.")),
    );
  }

  send(method, params, seconds) {
    return this.browser.send(method, params, { sessionId: this.sessionId, seconds });
  }

  /** Send a command that runs JavaScript, and throw what that throws. */
  async run(method, params, seconds) {
    const answer = await this.send(method, { awaitPromise: true, ...params }, seconds);
    if (!answer.exceptionDetails) return answer.result;
    const { exception, text } = answer.exceptionDetails;
    throw new Error(`${exception?.description ?? exception?.value ?? text}`.split("\n    at ")[0]);
  }

  async evaluate(expression, seconds) {
    return (await this.run("Runtime.evaluate", { expression, returnByValue: true }, seconds)).value;
  }

  /** Wait for a page that is loading, and a little for what its scripts fetch. */
  async settle({ quietMs = 100, fetchSeconds = 2 } = {}) {
    const within = (seconds) => {
      const end = Date.now() + seconds * 1000;
      return async (busy) => {
        do await sleep(50);
        while (busy() && Date.now() < end);
      };
    };
    await within(LOAD_SECONDS)(() => this.#loading);
    if (this.#loading) console.error(`The page is still loading after ${LOAD_SECONDS} s.`);
    await within(fetchSeconds)(
      () => this.#requests.size || Date.now() - this.#lastActivity < quietMs,
    );
  }

  async navigate(url, patience) {
    const { errorText } = await this.send("Page.navigate", { url });
    if (errorText) throw new Error(`Cannot open ${url}: ${errorText}`);
    await this.settle(patience);
    if (this.status >= 400) console.error(`The server answered HTTP ${this.status}.`);
  }
}

/** The newest tab, whether a script or a link opened it. */
async function currentTab(browser, fresh) {
  const { targetInfos } = await browser.send("Target.getTargets");
  const open = targetInfos.filter(({ type }) => type === "page").map(({ targetId }) => targetId);
  const tabs = [...new Set([...browser.state.tabs.filter((id) => open.includes(id)), ...open])];
  if (fresh || !tabs.length) {
    tabs.push((await browser.send("Target.createTarget", { url: "about:blank" })).targetId);
  }
  saveState({ ...browser.state, tabs });
  return tabs.at(-1);
}

export async function withTab(use, { fresh = false } = {}) {
  const browser = await connect();
  if (!browser) throw new Error("The browser is not running. Run browser-start.js first.");
  try {
    const targetId = await currentTab(browser, fresh);
    const { sessionId } = await browser.send("Target.attachToTarget", { targetId, flatten: true });
    const tab = new Tab(browser, targetId, sessionId);
    const preparations = ["Page.enable", "Network.enable", "Page.bringToFront"];
    await Promise.all(preparations.map((method) => tab.send(method)));
    await use(tab);
  } finally {
    browser.close();
  }
}
