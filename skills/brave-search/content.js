#!/bin/sh
":" //; command -v node >/dev/null && exec node "$0" "$@"; echo "Error: Node.js is missing. Install version 18 or newer: apt-get install nodejs npm" >&2; exit 1

import { command, UsageError } from "./lib/command.js";
import { readPage } from "./lib/page.js";

await command("content.js URL", {}, async (words) => {
  if (words.length !== 1) throw new UsageError();
  if (!/^https?:/i.test(words[0]) || !URL.canParse(words[0])) {
    throw new UsageError(`${words[0]} is not an http:// or https:// address.`);
  }
  const { title, markdown } = await readPage(words[0]);
  if (!markdown) throw new Error("The page has no text. If scripts draw it, use browser-tools.");
  const heading = title && !markdown.startsWith(`# ${title}\n`) ? `# ${title}\n\n` : "";
  console.log(heading + markdown);
});
