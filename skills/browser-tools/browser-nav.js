#!/bin/sh
":" //; command -v node >/dev/null && exec node "$0" "$@"; echo "Error: Node.js is missing. Install version 18 or newer: apt-get install nodejs npm" >&2; exit 1

import { command, UsageError } from "./lib/command.js";
import { address, withTab } from "./lib/tab.js";

await command("browser-nav.js URL [--new]", { new: { type: "boolean" } }, async (words, flags) => {
  if (words.length !== 1) throw new UsageError();
  const visit = async (tab) => {
    await tab.navigate(address(words[0]));
    console.log(flags.new ? "✓ Opened:" : "✓ Navigated to:", await tab.evaluate("location.href"));
  };
  await withTab(visit, { fresh: flags.new });
});
