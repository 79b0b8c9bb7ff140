#!/usr/bin/env bash
set -euo pipefail

usage="Usage: transcribe.sh AUDIO-FILE   (m4a, mp3, wav, ogg, flac or webm)"
key_remedy="Get a key at https://console.groq.com/keys and run \
\`shiftwork secrets set GROQ_API_KEY --llm\`, or put AGENT_LLM_GROQ_API_KEY in .env."
shrink="ffmpeg -i FILE -vn -ac 1 -ar 16000 -b:a 32k -f segment -segment_time 3600 part%d.mp3"
max_bytes=$((100 * 1024 * 1024)) # the largest plan's limit

fail() {
  printf '%s\n' "$@" >&2
  exit 1
}

[[ $# == 1 ]] || fail "$usage"
[[ $1 != -h && $1 != --help ]] || { echo "$usage" && exit; }
file=$1
[[ -f $file && -r $file ]] || fail "Error: Cannot read the file $file." "$usage"
[[ -s $file ]] || fail "Error: $file is empty."
too_large="Error: $file is too large for Groq. Split it: $shrink"
(($(wc -c <"$file") <= max_bytes)) || fail "$too_large"

# Groq goes by the name's ending, and refuses the .oga of Telegram's voice notes.
ending=$(tr '[:upper:]' '[:lower:]' <<<"${file##*.}")
case $ending in
  oga) ending=ogg ;;
  flac | m4a | mp3 | mp4 | mpeg | mpga | ogg | opus | wav | webm) ;;
  *) fail "Error: Groq does not take the format of $file. Convert it: $shrink" "$usage" ;;
esac

key=${GROQ_API_KEY:-}
key=${key//[[:space:]]/}
[[ $key ]] || fail "Error: GROQ_API_KEY is not set. $key_remedy"
command -v curl >/dev/null || fail "Error: curl is missing. Install it: apt-get install curl"

answer=$(mktemp)
trap 'rm -f "$answer"' EXIT
# The key goes on stdin, because any user can read a command line. The file goes by descriptor,
# because curl gives a meaning to commas, quotes and semicolons in a name.
status=$(
  printf 'Authorization: Bearer %s\n' "$key" |
    curl --disable --silent --show-error --header @- --max-time 240 \
      --retry 2 --retry-max-time 45 --output "$answer" --write-out '%{http_code}' \
      --form "file=@/dev/fd/3;filename=audio.$ending" \
      --form model=whisper-large-v3-turbo --form response_format=text \
      --url "${GROQ_BASE_URL:-https://api.groq.com}/openai/v1/audio/transcriptions" 3<"$file"
) || fail "Error: Cannot reach Groq. Check that the job has a network."

case $status in
  200) text=$(<"$answer") && printf '%s\n' "${text# }" ;;
  401) fail "Error: Groq refused GROQ_API_KEY. $key_remedy" ;;
  413) fail "$too_large" ;;
  *) fail "Error: Groq answered HTTP $status. $(head -c 500 "$answer")" ;;
esac
