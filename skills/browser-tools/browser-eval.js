#!/bin/sh
":" //; command -v node >/dev/null && exec node "$0" "$@"; echo "Error: Node.js is missing. Install version 18 or newer: apt-get install nodejs npm" >&2; exit 1

import vm from "node:vm";
import { command, UsageError } from "./lib/command.js";
import { withTab } from "./lib/tab.js";

function compiles(source) {
  try {
    return Boolean(new vm.Script(source));
  } catch {
    return false;
  }
}

/** Runs in the page. */
async function asJson(value) {
  return JSON.stringify(await value, (_, each) => {
    if (each instanceof Node) return each.outerHTML ?? each.textContent;
    if (typeof each === "bigint") return String(each);
    return each?.[Symbol.iterator] && typeof each === "object" ? [...each] : each;
  });
}

/** The value of an expression, of the last of several statements, or of a `return`. */
async function evaluate(tab, code) {
  const run = (expression) =>
    tab.run("Runtime.evaluate", { expression, replMode: true, userGesture: true });
  const isExpression = compiles(`async () => (${code}\n)`);
  const result = await run(isExpression ? `(${code}\n)` : code).catch((error) => {
    if (!error.message.startsWith("SyntaxError: Illegal return")) throw error;
    return run(`(async () => {${code}\n})()`);
  });
  const { objectId, unserializableValue, value } = result;
  if (!objectId) return unserializableValue ?? value;
  const call = { objectId, functionDeclaration: String(asJson), arguments: [{ objectId }] };
  const json = (await tab.run("Runtime.callFunctionOn", call)).value;
  return json && JSON.parse(json);
}

const isObject = (value) => typeof value === "object" && value !== null;
const inline = (value) => (isObject(value) ? JSON.stringify(value) : String(value));

function format(value) {
  if (!isObject(value) || !Object.keys(value).length) return inline(value);
  if (Array.isArray(value)) {
    const items = value.map((item) => (Array.isArray(item) ? inline(item) : format(item)));
    return items.join(value.some(isObject) ? "\n\n" : "\n");
  }
  return Object.entries(value)
    .map(([key, each]) => `${key}: ${inline(each)}`)
    .join("\n");
}

await command("browser-eval.js 'CODE'", {}, async (words) => {
  const code = words.join(" ").trim();
  if (!code) throw new UsageError();
  await withTab(async (tab) => {
    console.log(format(await evaluate(tab, code)));
    await tab.settle(); // so that the next command sees what a click led to
  });
});
