// Each skill that needs this file has a copy, because a skill is installed alone.
// Requests go through curl, which honours the proxy variables that Node's fetch ignores.

import { execFile } from "node:child_process";

const MAX_MEGABYTES = 10;
const REPORT = "%{stderr}\n%{http_code}\n%{content_type}\n%{url_effective}";

/** Resolves to {status, type, url, body}. A request with `json` is a POST. */
export function request(url, { headers = {}, json, follow = false, seconds = 30 } = {}) {
  // On stdin, because any user can read a command line.
  const settings = [
    ["url", String(url)],
    ...Object.entries(headers).map(([name, value]) => ["header", `${name}: ${value}`]),
    ...(json ? [["header", "Content-Type: application/json"]] : []),
    ...(json ? [["data-raw", JSON.stringify(json)]] : []),
  ];
  const flags = ["--disable", "--silent", "--show-error", "--compressed", "--globoff"];
  flags.push("--proto", "=http,https", "--max-time", `${seconds}`, "--write-out", REPORT);
  flags.push("--config", "-", ...(follow ? ["--location"] : []));
  const options = { encoding: "buffer", maxBuffer: MAX_MEGABYTES * 2 ** 20 };
  return new Promise((resolve, reject) => {
    const curl = execFile("curl", flags, options, (error, body, report) => {
      const lines = report.toString().split("\n");
      if (error) return reject(new Error(explain(error, new URL(url).host, lines[0])));
      const [status, type, final] = lines.slice(-3);
      resolve({ status: Number(status), type, url: final, body });
    });
    curl.stdin.on("error", () => {}); // the callback has the cause
    curl.stdin.end(settings.map(([key, value]) => `${key} = ${JSON.stringify(value)}\n`).join(""));
  });
}

function explain(error, host, complaint) {
  if (error.code === "ENOENT") return "curl is missing. Install it: apt-get install curl";
  if (error.code === "ERR_CHILD_PROCESS_STDIO_MAXBUFFER") {
    return `${host} sent more than ${MAX_MEGABYTES} MB. Download it with curl instead.`;
  }
  return `Cannot reach ${host} (${complaint}). Check the address, and that the job has a network.`;
}

/** The JSON of an answer, or nothing if it is something else, such as a gateway's error page. */
export function jsonOf(answer) {
  try {
    return JSON.parse(answer.body);
  } catch {
    return undefined;
  }
}

const ENTITIES = { amp: "&", lt: "<", gt: ">", quot: '"', apos: "'", nbsp: " " };

/** Markup that only styles a line of text, as that text. */
export function plain(markup) {
  return markup
    .replace(/<br\s*\/?>/g, " ")
    .replace(/<\/?(?:strong|em|font|[bius])(?: [^<>]*)?>/g, "")
    .replace(/&(?:#(x[\da-f]{1,5}|\d{1,6})|(\w+));/gi, (whole, number, name) =>
      number ? String.fromCodePoint(Number(`0${number}`)) : (ENTITIES[name] ?? whole),
    )
    .replace(/\s+/g, " ")
    .trim();
}
