// Find a Chromium that can run here, and start it.

import { spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import net from "node:net";
import os from "node:os";
import path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { FOLDER } from "./browser.js";

const BROWSERS = ["chromium", "chromium-browser", "google-chrome", "google-chrome-stable"];
const SHELLS = ["chromium-headless-shell", "chrome-headless-shell"];
const INSTALL = "Install it (apt-get install chromium-headless-shell), or name it in CHROME_BIN.";
const START_SECONDS = 60;
const FLAGS = [
  ...["--no-first-run", "--no-default-browser-check", "--password-store=basic"],
  ...["--disable-background-networking", "--disable-component-update", "--disable-sync"],
  ...["--disable-quic", "--disable-domain-reliability", "--disable-breakpad", "--no-pings"],
  "--disable-features=Translate,OptimizationHints,MediaRouter,AutofillServerCommunication," +
    "NetworkTimeServiceQuerying",
  // No flag turns these two off, so they get a port that Chromium refuses to connect to.
  ...["--gaia-url=http://127.0.0.1:1", "--component-updater=url-source=http://127.0.0.1:1"],
  "--disable-dev-shm-usage", // Docker's is 64 MB
  "--window-size=1280,800",
];

/** The code of the error that listening at `where` gives, if any. */
async function refusal(...where) {
  const server = net.createServer().listen(...where);
  try {
    await once(server, "listening");
    await once(server.close(), "close");
  } catch (error) {
    return error.code;
  }
}

function onPath(name) {
  const folders = name.includes("/") ? [""] : (process.env.PATH ?? "").split(":");
  return folders.map((folder) => path.resolve(folder, name)).find(fs.existsSync);
}

async function findProgram(display) {
  const named = process.env.CHROME_BIN;
  if (named && !onPath(named)) throw new Error(`CHROME_BIN is ${named}, which does not exist.`);
  if (named) return onPath(named);
  const [browser, shell] = [BROWSERS, SHELLS].map((names) => names.map(onPath).find(Boolean));
  if (shell && !display) return shell;
  // The full browser aborts unless it can lock its profile with a Unix socket.
  const socketsDenied = await refusal(path.join(os.tmpdir(), `probe-${process.pid}`));
  if (browser && !socketsDenied) return browser;
  if (shell) return shell;
  throw new Error(
    browser
      ? `${browser} needs Unix sockets, denied here. Its headless shell does not. ${INSTALL}`
      : `Chromium is missing. ${INSTALL} The image has it in its \`browser\` target.`,
  );
}

/** Prompts that were written for the image expect 9222. With 0, the system picks a free port. */
async function choosePort() {
  if (await refusal(0, "127.0.0.1")) {
    throw new Error("The browser needs a port, and this job has no network (sandbox.network).");
  }
  const listing = await fs.promises.readdir("/job").catch(() => []);
  return listing.includes(".git") && !(await refusal(9222, "127.0.0.1")) ? 9222 : 0;
}

/** Chromium's own sandbox starts neither as root nor inside a job's, which stands in for it. */
function canSandboxItself() {
  const status = os.platform() === "linux" ? fs.readFileSync("/proc/self/status", "utf8") : "";
  return process.getuid() !== 0 && !/^NoNewPrivs:\s*1/m.test(status);
}

/** A new folder each time, because a browser that is closing still writes to its own. */
function makeProfile(source) {
  fs.mkdirSync(FOLDER, { recursive: true, mode: 0o700 });
  const profile = fs.mkdtempSync(path.join(os.tmpdir(), "browser-profile-"));
  if (source) copy(source, profile);
  return profile;
}

/** Leaves out caches, and the links that lock a profile. The copy is writable. */
function copy(source, target) {
  for (const entry of fs.readdirSync(source, { withFileTypes: true })) {
    const [from, to] = [source, target].map((folder) => path.join(folder, entry.name));
    if (entry.isFile()) fs.writeFileSync(to, fs.readFileSync(from));
    if (entry.isDirectory() && !entry.name.endsWith("Cache")) {
      fs.mkdirSync(to);
      copy(from, to);
    }
  }
}

/** Start a browser that outlives this script, on a copy of `profile` if that is given. */
export async function launch(profile) {
  const port = await choosePort();
  const display = process.env.DISPLAY || process.env.WAYLAND_DISPLAY;
  const program = await findProgram(display);
  const headless = !display || SHELLS.includes(path.basename(program));
  const flags = [
    ...FLAGS,
    ...(headless ? ["--headless", "--disable-gpu"] : []),
    ...(canSandboxItself() ? [] : ["--no-sandbox", "--no-zygote"]),
    `--remote-debugging-port=${port}`,
    `--user-data-dir=${makeProfile(profile)}`,
  ];
  const log = path.join(FOLDER, "log");
  fs.rmSync(log, { force: true });
  const stdio = ["ignore", "ignore", fs.openSync(log, "w")];
  const child = spawn(program, [...flags, "about:blank"], { detached: true, cwd: FOLDER, stdio });
  await once(child, "spawn");
  child.unref();
  const end = Date.now() + START_SECONDS * 1000;
  while (child.exitCode === null && !child.signalCode && Date.now() < end) {
    const endpoint = /DevTools listening on (\S+)\n/.exec(fs.readFileSync(log, "utf8"))?.[1];
    if (endpoint) return { endpoint, headless, profile, tabs: [] };
    await sleep(50);
  }
  if (Date.now() >= end) process.kill(-child.pid, "SIGKILL");
  const lastWords = fs.readFileSync(log, "utf8").trim().split("\n").slice(-5).join("\n");
  throw new Error(`${program} did not start. The end of ${log}:\n${lastWords}`);
}
