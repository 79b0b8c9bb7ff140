#!/bin/sh
":" //; command -v node >/dev/null && exec node "$0" "$@"; echo "Error: Node.js is missing. Install version 18 or newer: apt-get install nodejs npm" >&2; exit 1

function fail(message) {
  console.error(message);
  process.exit(1);
}

/** The names in a JSON object, plain or in base64. */
function namesIn(blob) {
  const text = blob.trim().replace(/^(["'])(.*)\1$/s, "$2"); // `docker run --env-file` keeps quotes
  const json = text.startsWith("{") ? text : Buffer.from(text, "base64").toString().trim();
  try {
    // A pasted PEM key has raw line breaks.
    const secrets = JSON.parse(json.replace(/[\n\r\t]/g, " "));
    if (secrets.constructor === Object) return Object.keys(secrets);
  } catch {
    // The parser's message would quote the secrets.
  }
  return fail(
    "Error: LLM_SECRETS is not a JSON object, plain or in base64. " +
      "Make it with `shiftwork secrets encode`.",
  );
}

if (process.argv.length > 2) fail("Usage: llm-secrets.js");

// A job lists the names itself, since a blob lacks those that came as AGENT_LLM_ variables.
const { SHIFTWORK_LLM_SECRET_NAMES: listed, LLM_SECRETS: blob = "" } = process.env;
const found = listed?.split(",") ?? (blob.trim() ? namesIn(blob) : []);
const names = found.map((name) => name.trim()).filter((name) => name && name !== "LLM_SECRETS");

if (names.length) console.log([...new Set(names)].sort().join("\n"));
else console.log("No LLM secrets are set. Add one with `shiftwork secrets set NAME --llm`.");
