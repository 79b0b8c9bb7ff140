#!/bin/sh
":" //; command -v node >/dev/null && exec node "$0" "$@"; echo "Error: Node.js is missing. Install version 18 or newer: apt-get install nodejs npm" >&2; exit 1

import fs from "node:fs";
import os from "node:os";
import path from "node:path";
import { command, UsageError } from "./lib/command.js";
import { withTab } from "./lib/tab.js";

await command("browser-screenshot.js", {}, async (words) => {
  if (words.length) throw new UsageError();
  await withTab(async (tab) => {
    const { data } = await tab.send("Page.captureScreenshot");
    const time = new Date().toJSON().replace(/[:.]/g, "-");
    const file = path.join(os.tmpdir(), `screenshot-${time}.png`);
    fs.writeFileSync(file, data, "base64");
    console.log(file);
  });
});
