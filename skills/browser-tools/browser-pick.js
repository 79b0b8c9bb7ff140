#!/bin/sh
":" //; command -v node >/dev/null && exec node "$0" "$@"; echo "Error: Node.js is missing. Install version 18 or newer: apt-get install nodejs npm" >&2; exit 1

import { command, UsageError } from "./lib/command.js";
import { withTab } from "./lib/tab.js";

const PATIENCE_SECONDS = 280;

/** Runs in the page. Resolves to a description of each element that the person picked. */
function pick(message) {
  const selector = (node) => {
    const id = `#${CSS.escape(node.id)}`;
    if (node.id && document.querySelectorAll(id).length === 1) return id;
    if (!node.parentElement) return node.localName;
    const position = [...node.parentElement.children].indexOf(node) + 1;
    return `${selector(node.parentElement)} > ${node.localName}:nth-child(${position})`;
  };
  const describe = (node) => {
    const text = node.textContent.replace(/\s+/g, " ").trim().slice(0, 200);
    return `selector: ${selector(node)}\ntag: ${node.localName}\ntext: ${text}`;
  };
  const overlay = (style) => {
    const node = document.documentElement.appendChild(document.createElement("div"));
    node.style.cssText = `position:fixed;z-index:2147483647;pointer-events:none;${style}`;
    return node;
  };
  const outline = overlay("outline:2px solid #06f");
  const banner = overlay("inset:auto 0 0;padding:12px;background:#222;color:#fff");
  banner.id = "browser-pick";
  banner.textContent = `${message} (Click one. Ctrl+click several, then Enter. Esc cancels.)`;

  return new Promise((resolve) => {
    const picked = new Set();
    const listening = new AbortController();
    const finish = (nodes) => {
      listening.abort();
      for (const node of [outline, banner]) node.remove();
      resolve([...nodes].map(describe));
    };
    const on = (type, act) => {
      const listener = (event) => {
        event.preventDefault();
        event.stopImmediatePropagation();
        act(event);
      };
      addEventListener(type, listener, { capture: true, signal: listening.signal });
    };
    on("mousemove", ({ target }) => {
      const box = target.getBoundingClientRect();
      for (const side of ["top", "left", "width", "height"]) outline.style[side] = `${box[side]}px`;
    });
    on("click", ({ target, ctrlKey, metaKey }) => {
      picked.add(target);
      if (ctrlKey || metaKey) banner.textContent = `${message} (${picked.size} picked. Enter ends.)`;
      else finish(picked);
    });
    on("keydown", ({ key }) => {
      if (key === "Enter") finish(picked);
      if (key === "Escape") finish([]);
    });
  });
}

await command('browser-pick.js "MESSAGE"', {}, async (words) => {
  if (!words.length) throw new UsageError();
  await withTab(async (tab) => {
    if (tab.browser.state.headless) {
      throw new Error(
        "The browser is headless, so nobody can click in it. " +
          "Find the element with browser-eval.js or a screenshot.",
      );
    }
    const message = JSON.stringify(words.join(" "));
    const picked = await tab.evaluate(`(${pick})(${message})`, PATIENCE_SECONDS);
    console.log(picked.join("\n\n") || "Nothing was picked.");
  });
});
