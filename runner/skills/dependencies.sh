# shellcheck shell=bash
# Skills' dependencies, on the sandbox's side.
# Run as: bash -c "$(cat dependencies.sh)" bash FUNCTION ARGUMENTS...
set -eu -o pipefail

# toolchain KIND... > all about this machine that an install of those kinds could depend on
toolchain() {
  uname -sm
  cat /etc/os-release 2>/dev/null || true
  case " $* " in *" npm "*)
    node --version && stat -L -c '%s %Y' "$(command -v npm)" || echo "no npm" ;;
  esac
  case " $* " in *" pip "* | *" inline "*)
    python3 -I -c 'import sys; print(sys.version, sys.base_prefix)' || echo "no python" ;;
  esac
}

need() {
  command -v "$1" >/dev/null || { echo "$1 is not installed where the sandbox can run it."; exit 1; }
}

# Each install_KIND runs in a sandbox of its own, and leaves its result in $HOME/installed.

# install_npm MANIFEST < TAR_OF_THE_SKILL
install_npm() {
  need npm
  tar -x
  cd "$(dirname "$1")"
  local quiet=(--no-audit --no-fund --no-update-notifier --loglevel=error)
  # `npm install` also mends a lock file that is out of date, and still checks its hashes.
  { [ -f package-lock.json ] && npm ci "${quiet[@]}"; } || npm install "${quiet[@]}"
  mkdir -p node_modules
  echo '*' >node_modules/.gitignore
  mv node_modules "$HOME/installed"
}

# install_pip MANIFEST < TAR_OF_THE_SKILL
install_pip() {
  tar -x
  pip_install -r "$1"
}

# install_inline PACKAGE...
install_inline() { pip_install -- "$@"; }

pip_install() {
  need python3
  local pip=(python3 -m pip) program
  if ! python3 -c 'import pip' 2>/dev/null; then
    python3 -m venv "$HOME/venv"
    pip=("$HOME/venv/bin/python" -m pip)
  fi
  "${pip[@]}" install --quiet --disable-pip-version-check --no-cache-dir --no-input \
    --target "$HOME/installed" "$@"
  mkdir -p "$HOME/installed"
  for program in "$HOME"/installed/bin/*; do
    [ ! -f "$program" ] || sed -i '1s|^#!.*python[0-9.]*$|#!/usr/bin/env python3|' "$program"
  done
}

pack() { tar -c -C "$HOME/installed" .; }

# unpack FOLDER [SKILL COPY] < TAR
# A package may be a link into its skill, so a read-only skill's packages go into a copy of it.
unpack() {
  if [ $# = 3 ] && [ ! -d "$3" ]; then
    mkdir -p "$3"
    tar -c -C "$2" --exclude=node_modules . | tar -x -C "$3"
  fi
  mkdir -p "$1"
  tar -x -C "$1"
}

"$@"
