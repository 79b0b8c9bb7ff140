#!/bin/sh
":" //; command -v node >/dev/null && exec node "$0" "$@"; echo "Error: Node.js is missing. Install version 18 or newer: apt-get install nodejs npm" >&2; exit 1

import fs from "node:fs";
import path from "node:path";
import { connect, saveState } from "./lib/browser.js";
import { command, UsageError } from "./lib/command.js";
import { launch } from "./lib/launch.js";
import { withTab } from "./lib/tab.js";

function grantedProfile() {
  const folder = process.env.BROWSER_PROFILE;
  const remedy =
    "The owner grants one by copying a Chromium user data folder to a place that jobs can read, " +
    "such as /opt/browser-profile, and putting its path in .env as AGENT_LLM_BROWSER_PROFILE.";
  if (!folder) throw new Error(`No profile has been granted. ${remedy}`);
  try {
    fs.readdirSync(path.join(folder, "Default"));
  } catch (error) {
    throw new Error(`Cannot read a profile in BROWSER_PROFILE (${error.message}). ${remedy}`);
  }
  return folder;
}

const OPTIONS = { profile: { type: "boolean" } };

await command("browser-start.js [--profile]", OPTIONS, async (words, flags) => {
  if (words.length) throw new UsageError();
  const profile = flags.profile ? grantedProfile() : undefined;
  const running = await connect();
  if (running && profile && running.state.profile !== profile) {
    await running.send("Browser.close").catch(() => {}); // it may hang up before it answers
    running.close();
  } else if (running) {
    running.close();
    return console.log(`✓ Chrome already running on :${new URL(running.state.endpoint).port}`);
  }
  const state = await launch(profile);
  saveState(state);
  await withTab((tab) => tab.evaluate("0")); // the port opens before pages can run
  const { port } = new URL(state.endpoint);
  console.log(`✓ Chrome started on :${port}${profile ? " with the granted profile" : ""}`);
});
