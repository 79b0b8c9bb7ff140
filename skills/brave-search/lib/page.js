import { request } from "./http.js";
import { toMarkdown } from "./markdown.js";

const HEADERS = {
  "User-Agent": "Mozilla/5.0 (compatible; Shiftwork)",
  Accept: "text/html,application/xhtml+xml,text/*;q=0.9,*/*;q=0.5",
};

/** A page as {title, markdown}. Text that is not HTML comes back as it is. */
export async function readPage(address) {
  const options = { headers: HEADERS, follow: true, seconds: 15 };
  const { status, type, url, body } = await request(new URL(address), options);
  if (status >= 300) throw new Error(`${url} answered HTTP ${status}.`);
  if (type && !/^text\/|json|xml|javascript/i.test(type)) {
    throw new Error(`${url} is ${type}, not a page. Download it with curl.`);
  }
  const isHtml = !type || /html/i.test(type);
  const declarations = `${type} ${isHtml ? body.toString("latin1", 0, 1024) : ""}`;
  const text = new TextDecoder(/charset=["']?([\w-]+)/i.exec(declarations)?.[1]).decode(body);
  return isHtml ? toMarkdown(text, url) : { title: "", markdown: text };
}
