#!/bin/sh
":" //; command -v node >/dev/null && exec node "$0" "$@"; echo "Error: Node.js is missing. Install version 18 or newer: apt-get install nodejs npm" >&2; exit 1

import { command, UsageError } from "./lib/command.js";
import { jsonOf, plain, request } from "./lib/http.js";

const SERVICE = process.env.YOUTUBE_URL || "https://www.youtube.com";
// The caption links that the web player gets need a token that only a browser can make.
const CLIENT = { clientName: "ANDROID", clientVersion: "20.10.38" };
const headers = {
  "User-Agent": `com.google.android.youtube/${CLIENT.clientVersion} (Linux; U; Android 14)`,
};
const BLOCKED = "YouTube blocks most cloud addresses. Use another network, or set HTTPS_PROXY.";
const LINK = /(?:youtu\.be\/|youtube(?:-nocookie)?\.com\/(?:(?:embed|shorts|live|v)\/|.*[?&]v=))/;
const VIDEO = new RegExp(`(?:^(?=.{11}$)|${LINK.source})([\\w-]{11})(?![\\w-])`, "i");

async function ask(url, json) {
  const answer = await request(url, { headers, json });
  if (answer.status === 200) return answer;
  const hint = [403, 429].includes(answer.status) ? BLOCKED : "Try again later.";
  throw new Error(`YouTube answered HTTP ${answer.status}. ${hint}`);
}

async function captionTracks(videoId) {
  const url = `${SERVICE}/youtubei/v1/player?prettyPrint=false`;
  const player = jsonOf(await ask(url, { context: { client: CLIENT }, videoId }));
  const { status, reason = "no reason given" } = player?.playabilityStatus ?? {};
  if (status !== "OK") {
    const hint = /not a bot/.test(reason) ? BLOCKED : "It must be public, with no age limit.";
    throw new Error(`YouTube will not play ${videoId} (${reason}). ${hint}`);
  }
  const tracks = player.captions?.playerCaptionsTracklistRenderer?.captionTracks;
  if (!tracks?.length) throw new Error(`The video ${videoId} has no captions.`);
  return tracks;
}

/** Captions that a person wrote beat automatic ones, whose language is the one spoken. */
function choose(tracks, wanted) {
  const [manual, automatic] = [false, true].map((asr) =>
    tracks.filter((track) => (track.kind === "asr") === asr),
  );
  const ranked = [...manual, ...automatic];
  const find = (code) =>
    ranked.find((track) => `${track.languageCode}-`.toLowerCase().startsWith(`${code}-`));
  if (!wanted) return find(automatic[0]?.languageCode) ?? find("en") ?? ranked[0];
  const track = find(wanted.toLowerCase());
  if (track) return track;
  const codes = new Set(ranked.map((each) => each.languageCode));
  throw new Error(`There are no captions in ${wanted}. Choose from: ${[...codes].join(", ")}.`);
}

function timestamp(seconds) {
  const clock = `${Math.floor(seconds / 3600)}:${new Date(seconds * 1000).toJSON().slice(14, 19)}`;
  return clock.replace(/^0:0?/, "");
}

async function transcript(track) {
  const url = new URL(track.baseUrl, SERVICE);
  url.searchParams.delete("fmt"); // the plain format, with one element for each line
  const xml = (await ask(url)).body.toString();
  // A caption is HTML inside XML, so it is escaped twice.
  return [...xml.matchAll(/<text start="([\d.]+)"[^>]*>([^<]*)<\/text>/g)]
    .map(([, start, text]) => [Number(start), plain(plain(text))])
    .filter(([, text]) => text)
    .map(([start, text]) => `[${timestamp(start)}] ${text}`);
}

// An id can start with a hyphen.
process.argv = process.argv.map((word) => (/^-[\w-]{10}$/.test(word) ? `youtu.be/${word}` : word));
const OPTIONS = { lang: { type: "string" } };

await command("transcript.js VIDEO-ID-OR-URL [--lang CODE]", OPTIONS, async (words, { lang }) => {
  if (words.length !== 1) throw new UsageError();
  const videoId = VIDEO.exec(words[0].trim())?.[1];
  if (!videoId) throw new UsageError(`${words[0]} is not the id or address of a YouTube video.`);
  const lines = await transcript(choose(await captionTracks(videoId), lang));
  if (!lines.length) throw new Error(`YouTube lists captions for ${videoId}, but sent none.`);
  console.log(lines.join("\n"));
});
