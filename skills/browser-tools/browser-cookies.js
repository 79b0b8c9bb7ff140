#!/bin/sh
":" //; command -v node >/dev/null && exec node "$0" "$@"; echo "Error: Node.js is missing. Install version 18 or newer: apt-get install nodejs npm" >&2; exit 1

import { command, UsageError } from "./lib/command.js";
import { withTab } from "./lib/tab.js";

const FACTS = ["domain", "path", "httpOnly", "secure"];

await command("browser-cookies.js", {}, async (words) => {
  if (words.length) throw new UsageError();
  await withTab(async (tab) => {
    const { cookies } = await tab.send("Network.getCookies");
    if (!cookies.length) console.log("The tab has no cookies.");
    for (const cookie of cookies) {
      const facts = FACTS.map((key) => `  ${key}: ${cookie[key]}\n`);
      console.log(`${cookie.name}: ${cookie.value}\n${facts.join("")}`);
    }
  });
});
