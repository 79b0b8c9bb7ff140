#!/bin/sh
":" //; command -v node >/dev/null && exec node "$0" "$@"; echo "Error: Node.js is missing. Install version 18 or newer: apt-get install nodejs npm" >&2; exit 1

import { setTimeout as sleep } from "node:timers/promises";
import { command, UsageError } from "./lib/command.js";
import { jsonOf, plain, request } from "./lib/http.js";
import { readPage } from "./lib/page.js";

const USAGE =
  'search.js "query" [-n N] [--content] [--freshness pd|pw|pm|py|YYYY-MM-DDtoYYYY-MM-DD] ' +
  "[--country CODE]";
const OPTIONS = {
  count: { type: "string", short: "n" },
  content: { type: "boolean" },
  freshness: { type: "string" },
  country: { type: "string" },
};
const MAX_RESULTS = 20;
const MAX_CONTENT_CHARACTERS = 5000;
const KEY_REMEDY =
  "Get a key at https://api-dashboard.search.brave.com and run " +
  "`shiftwork secrets set BRAVE_API_KEY --llm`, or put AGENT_LLM_BRAVE_API_KEY in .env.";

function parameters(words, { count = "5", country = "US", freshness }) {
  const q = words.join(" ").trim();
  if (!q) throw new UsageError();
  if (!/^[1-9]\d*$/.test(count)) throw new UsageError(`-n takes a number, not ${count}.`);
  if (!/^([a-z]{2}|all)$/i.test(country)) {
    throw new UsageError(`--country takes a code such as DE, not ${country}.`);
  }
  if (freshness && !/^(p[dwmy]|\d{4}-\d\d-\d\dto\d{4}-\d\d-\d\d)$/.test(freshness)) {
    throw new UsageError(`--freshness cannot be ${freshness}.`);
  }
  return {
    q,
    count: Math.min(count, MAX_RESULTS),
    country: country.toUpperCase(),
    ...(freshness && { freshness }),
  };
}

async function search(query) {
  const key = process.env.BRAVE_API_KEY?.trim();
  if (!key) throw new Error(`BRAVE_API_KEY is not set. ${KEY_REMEDY}`);
  const service = process.env.BRAVE_API_URL || "https://api.search.brave.com";
  const url = `${service}/res/v1/web/search?${new URLSearchParams(query)}`;
  const headers = { Accept: "application/json", "X-Subscription-Token": key };
  let answer = await request(url, { headers });
  // The smallest plan allows one request a second.
  for (let seconds = 1; answer.status === 429 && seconds <= 2; seconds++) {
    await sleep(seconds * 1000);
    answer = await request(url, { headers });
  }
  const body = jsonOf(answer);
  if (answer.status === 200 && body) return body.web?.results ?? [];
  const { code, detail = "", meta } = body?.error ?? {};
  if (code === "SUBSCRIPTION_TOKEN_INVALID") {
    throw new Error(`Brave refused BRAVE_API_KEY. ${KEY_REMEDY}`);
  }
  const faults = (meta?.errors ?? []).map((fault) => `; ${fault.loc?.at(-1)}: ${fault.msg}`);
  throw new Error(`Brave answered HTTP ${answer.status}. ${detail}${faults.join("")}`);
}

async function contentOf(result) {
  try {
    const { markdown } = await readPage(result.url);
    return [...markdown].slice(0, MAX_CONTENT_CHARACTERS).join("") || "(The page has no text.)";
  } catch (error) {
    return `(${error.message})`;
  }
}

await command(USAGE, OPTIONS, async (words, flags) => {
  const query = parameters(words, flags);
  const results = (await search(query)).slice(0, query.count);
  const contents = flags.content ? await Promise.all(results.map(contentOf)) : [];
  if (!results.length) console.log("No results found.");
  for (const [index, result] of results.entries()) {
    const age = result.age || result.page_age;
    console.log(`--- Result ${index + 1} ---`);
    console.log(`Title: ${plain(result.title ?? "")}\nLink: ${result.url}`);
    if (age) console.log(`Age: ${age}`);
    console.log(`Snippet: ${plain(result.description ?? "")}`);
    if (flags.content) console.log(`Content:\n${contents[index]}`);
    console.log();
  }
});
