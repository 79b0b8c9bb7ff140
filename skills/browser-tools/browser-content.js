#!/bin/sh
":" //; command -v node >/dev/null && exec node "$0" "$@"; echo "Error: Node.js is missing. Install version 18 or newer: apt-get install nodejs npm" >&2; exit 1

import { command, UsageError } from "./lib/command.js";
import { toMarkdown } from "./lib/markdown.js";
import { address, withTab } from "./lib/tab.js";

await command("browser-content.js [URL]", {}, async (words) => {
  if (words.length > 1) throw new UsageError();
  await withTab(async (tab) => {
    if (words.length) await tab.navigate(address(words[0]), { quietMs: 500, fetchSeconds: 5 });
    const [url, html] = await tab.evaluate("[location.href, document.documentElement.outerHTML]");
    const { title, markdown } = toMarkdown(html, url);
    console.log(`URL: ${url}\nTitle: ${title}\n\n${markdown || "(The page has no text.)"}`);
  });
});
