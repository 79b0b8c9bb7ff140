// Each skill that needs this file has a copy, because a skill is installed alone.

import { parseArgs } from "node:util";

/** Bad arguments. The usage follows the message. */
export class UsageError extends Error {}

/** Run `body(words, flags)` with the script's arguments. A failure is a message and exit code 1. */
export async function command(usage, options, body) {
  process.stdout.on("error", () => process.exit()); // `| head` closed the pipe
  try {
    const { positionals, values } = parseArgs({
      options: { ...options, help: { type: "boolean", short: "h" } },
      allowPositionals: true,
    });
    if (values.help) console.log(`Usage: ${usage}`);
    else await body(positionals, values);
  } catch (error) {
    const misused = error instanceof UsageError || /^ERR_PARSE_ARGS/.test(error.code);
    if (error.message) console.error(`Error: ${error.message}`);
    if (misused) console.error(`Usage: ${usage}`);
    process.exitCode = 1;
  }
}
