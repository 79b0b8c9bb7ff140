// Each skill that needs this file has a copy, because a skill is installed alone.

import { spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import fs from "node:fs";
import { createRequire } from "node:module";
import os from "node:os";
import path from "node:path";

// Under another name than npm's, so that nothing is installed before a job needs it.
const LOCK = fs.readFileSync(new URL("markdown-lock.json", import.meta.url));

/** Install into a folder that appears whole or not at all, so that two scripts can race. */
function install(folder) {
  fs.mkdirSync(path.dirname(folder), { recursive: true });
  const staging = fs.mkdtempSync(`${folder}-`);
  try {
    fs.writeFileSync(path.join(staging, "package-lock.json"), LOCK);
    const manifest = JSON.stringify(JSON.parse(LOCK).packages[""]);
    fs.writeFileSync(path.join(staging, "package.json"), manifest);
    const flags = ["--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier"];
    flags.push("--fetch-retries=0", "--loglevel=error", "--prefix", staging);
    const options = { cwd: staging, encoding: "utf8", timeout: 120_000 };
    const npm = spawnSync("npm", ["ci", ...flags], options);
    if (npm.status !== 0) {
      const cause = npm.error?.message ?? npm.stderr.trim().split("\n")[0];
      throw new Error(
        "Cannot install the Markdown converter: " +
          (npm.error?.code === "ENOENT"
            ? "npm is missing. Install it: apt-get install npm"
            : `${cause}. It needs the npm registry, or a mirror in NPM_CONFIG_REGISTRY.`),
      );
    }
    fs.renameSync(staging, folder);
  } catch (error) {
    if (!fs.existsSync(folder)) throw error;
  } finally {
    fs.rmSync(staging, { recursive: true, force: true });
  }
}

function library(name) {
  const version = createHash("sha256").update(LOCK).digest("hex").slice(0, 12);
  const folder = path.join(os.homedir(), ".cache", `html-to-markdown-${version}`);
  if (!fs.existsSync(folder)) install(folder);
  return createRequire(path.join(folder, "package.json"))(name);
}

function converter() {
  const Turndown = library("turndown");
  const style = { headingStyle: "atx", codeBlockStyle: "fenced", bulletListMarker: "-" };
  const turndown = new Turndown(style);
  const rule = (filter, replacement) => turndown.addRule(String(filter), { filter, replacement });
  const fenced = (_, node) => `\n\n\`\`\`\n${node.textContent.trimEnd()}\n\`\`\`\n\n`;
  const cell = (node) => turndown.turndown(node).replace(/\s+/g, " ").replaceAll("|", "\\|");
  const isGrid = (node) => node.nodeName === "TABLE" && !node.querySelector("table, pre");
  rule((node) => node.nodeName === "PRE" && node.firstChild?.nodeName !== "CODE", fenced);
  rule(isGrid, (_, table) => {
    const rows = Array.from(table.querySelectorAll("tr"), (row) => Array.from(row.children, cell));
    const width = Math.max(0, ...rows.map((row) => row.length));
    const line = (row) => `| ${Array.from({ length: width }, (_, n) => row[n] ?? "").join(" | ")} |`;
    rows.splice(1, 0, Array(width).fill("---"));
    const caption = table.querySelector("caption");
    return `\n\n${caption ? cell(caption) : ""}\n\n${rows.map(line).join("\n")}\n\n`;
  });
  return turndown;
}

function parse(html, url) {
  const { JSDOM, VirtualConsole } = library("jsdom");
  // It runs no script and fetches nothing. The console would fill with complaints about CSS.
  const { document } = new JSDOM(html, { url, virtualConsole: new VirtualConsole() }).window;
  for (const name of ["href", "src"]) {
    for (const node of document.querySelectorAll(`[${name}]:not([${name}^="#"])`)) {
      // An inline image is thousands of tokens that say nothing.
      if (/^data:/i.test(node[name])) node.removeAttribute(name);
      else if (node[name]) node.setAttribute(name, node[name]);
    }
  }
  const unseen = document.querySelectorAll("script, style, template, svg, [hidden]");
  for (const node of unseen) node.remove();
  return document;
}

/** The page's {title, markdown}: its article if it has one, and otherwise all of it. */
export function toMarkdown(html, url) {
  const { Readability, isProbablyReaderable } = library("@mozilla/readability");
  const document = parse(html, url);
  const [title, whole] = [document.title, document.body?.innerHTML ?? ""];
  const article =
    isProbablyReaderable(document) && new Readability(document, { keepClasses: true }).parse();
  return { title, markdown: converter().turndown(article?.content || whole) };
}
