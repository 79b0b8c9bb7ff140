# shellcheck shell=bash
# Git's work on the sandbox's side. Run as: bash -c "$(cat worktree.sh)" bash FUNCTION ARGUMENTS...
#
# Snapshots use a repository of their own, $GIT_DIR, so that nothing the model does to .git
# changes what is saved. None of this is trusted: the supervisor checks whatever comes out.
set -eu -o pipefail
export LC_ALL=C
CHANGED=$GIT_DIR/changed

take_in() { git index-pack --stdin >/dev/null; }

# open COMMIT BRANCH OBJECT_FORMAT EXCLUDES GITCONFIG < PACK
open() {
  printf '%s\n' "$5" >"$HOME/.gitconfig"
  env -u GIT_WORK_TREE git init -q --bare --template= --object-format="$3"
  take_in
  git read-tree --reset -u "$1"
  env -u GIT_WORK_TREE GIT_DIR=.git git init -q --template= --object-format="$3" -b "$2"
  echo "$GIT_DIR/objects" >.git/objects/info/alternates
  mkdir -p "$GIT_DIR/info" .git/info
  for repository in "$GIT_DIR" .git; do
    echo "$1" >"$repository/shallow"
    printf '%s\n' "$4" >"$repository/info/exclude"
  done
  GIT_DIR=.git git update-ref HEAD "$1"
  cp -p "$GIT_DIR/index" .git/index
}

submodules() {
  [ -f .gitmodules ] || return 0
  git config -z -f .gitmodules --get-regexp '\.path$' 2>/dev/null | sed -z 's/^[^\n]*\n//' || true
}

# Git would record a nested repository as a bare link, and lose its files. One entry in the index
# makes it an ordinary folder, and `git add` then drops the entry. Leaves a list in $CHANGED.
flatten_nested_repositories() {
  local path found=yes
  while [ "$found" ]; do
    found=
    git ls-files -z --others --modified --exclude-standard >"$CHANGED"
    while IFS= read -r -d '' path; do
      ! submodules | grep -qzxF -- "${path%/}" || continue
      git update-index --add --replace --cacheinfo \
        "100644,$(git hash-object -w --stdin </dev/null),$path.shiftwork-nested"
      found=yes
    done < <(grep -az '/$' "$CHANGED")
  done
}

# shellcheck disable=SC2016
larger_than() {
  sed -z 's|^|./|' "$CHANGED" |
    xargs -0r sh -c 'find "$@" -maxdepth 0 -type f -size "+$0c" -print0 2>/dev/null; :' "$1" |
    sed -z 's|^\./||'
}

# Work inside a submodule belongs to another repository, so it cannot be saved in this one.
changed_submodules() {
  local path
  while IFS= read -r -d '' path; do
    [ "$(ls -A -- "$path/" 2>/dev/null)" ] || continue
    [ -e "$path/.git" ] || git ls-files -s -- ":(literal)$path" | grep -q ^160000 || continue
    if [ ! -e "$path/.git" ] || [ "$(
      unset GIT_DIR GIT_WORK_TREE
      git -C "$path" -c safe.directory='*' status --porcelain
      git -C "$path" -c safe.directory='*' rev-list -1 HEAD --not --remotes --tags
    )" ]; then printf '%s\0' "$path"; fi
  done < <(submodules)
}

# An ignored file is saved if the model's own index has it, as after `git add -f`.
follow_models_index() {
  local list=$GIT_DIR/ignored-but-tracked
  [ -f .git/objects/info/alternates ] && [ -f .git/index ] || return 0
  GIT_INDEX_FILE=$PWD/.git/index git ls-files -zci --exclude-standard >"$list" 2>/dev/null || return 0
  git ls-files -zci --exclude-standard | git update-index -z --force-remove --stdin
  git update-index -z --add --remove --replace --stdin <"$list"
}

# snapshot START_TREE LAST_TREE RECORD_FOLDER MAX_FILE_BYTES [PATHSPEC_TO_LEAVE_OUT...]
# Prints the tree, "RULE PATH" for each thing left out, and nothing, each ended by a NUL. Then a
# pack of what is new.
snapshot() {
  local start=$1 last=$2 record=$3 max_bytes=$4 left_out=() skip=("${@:5}") path tree
  rm -f "$GIT_DIR/index.lock"
  git read-tree --reset "$start"
  flatten_nested_repositories
  while IFS= read -r -d '' path; do
    left_out+=("size $path") skip+=(":(exclude,literal)$path")
  done < <(larger_than "$max_bytes")
  while IFS= read -r -d '' path; do left_out+=("submodule $path"); done < <(changed_submodules)
  git add --all --ignore-errors --no-warn-embedded-repo -- . "${skip[@]}" 2>"$GIT_DIR/said" || true
  follow_models_index 2>>"$GIT_DIR/said" || true
  if [ -d "$record" ] && [ ! -L logs ] && [ "$(ls -A "$record")" ]; then
    git add --force --ignore-errors -- ":(literal)$record" "${skip[@]}" 2>>"$GIT_DIR/said" || true
  fi
  # Git only warns of a folder that it cannot open.
  if grep -E '^(error|fatal):|could not open directory' "$GIT_DIR/said" >&2; then
    left_out+=("unreadable .")
  fi
  tree=$(git write-tree)
  printf '%s\0' "$tree" "${left_out[@]}" ''
  [ "$tree" = "$last" ] ||
    printf '%s\n' "$tree" "^$start" "^$last" | git pack-objects --revs --stdout -q --window=0
}

# Some programs leave folders that even their owner cannot write, such as Go's module cache.
insisting() {
  "$@" 2>/dev/null && return
  find . -type d ! -perm -u+rwx -exec chmod u+rwx {} \;
  "$@"
}

clean() {
  insisting git -c core.quotePath=false clean -ffd "$@"
  [ ! -f "$GIT_DIR/folders" ] || xargs -0r mkdir -p -- <"$GIT_DIR/folders" || true
}

# restore TREE STAGE? < PACK
restore() {
  take_in
  insisting git read-tree --reset -u "$1"
  clean -q
  [ "$2" = no ] || [ ! -d .git ] || cp -p "$GIT_DIR/index" .git/index
}

ignored_paths() { git ls-files -z --others --ignored --exclude-standard --directory | sort -z; }

# What is ignored already, such as a skill's dependencies, is not setup's to make again.
before_setup() { ignored_paths >"$GIT_DIR/before-setup"; }

# Remembers the empty folders, and prints the ignored paths.
after_setup() {
  git ls-files -z --others --directory --exclude-standard | sed -z 's|^|./|' |
    xargs -0r sh -c 'find "$@" -type d -empty -print0; :' sh >"$GIT_DIR/folders"
  ignored_paths | comm -z -13 "$GIT_DIR/before-setup" - >"$GIT_DIR/set-up"
  ignored_paths
}

# Prints each thing that setup made and that has changed since. If there is one, deletes them all.
undo_setup_if_changed() {
  local path made changed='' caches=(-name __pycache__ -o -name '.*cache')
  mapfile -d '' made <"$GIT_DIR/set-up"
  for path in "${made[@]}"; do
    if [ "$(find "./$path" \( "${caches[@]}" \) -prune -o ! -type d -cnewer "$GIT_DIR/set-up" \
      -print -quit 2>/dev/null)" ]; then
      changed=yes
      echo "$path"
    fi
  done
  [ "$changed" ] || return 0
  for path in "${made[@]}"; do insisting git clean -ffdxq -- ":(literal)$path"; done
}

# ignored < PATTERNS_TO_LEAVE_OUT
ignored() {
  cat >"$GIT_DIR/patterns"
  git -c core.quotePath=false ls-files --others --directory --no-empty-directory \
    --exclude-from="$GIT_DIR/patterns"
}

# sweep < PATTERNS_TO_KEEP
sweep() {
  local keep=() pattern
  while IFS= read -r pattern; do keep+=(-e "$pattern"); done
  clean -x "${keep[@]}"
}

"$@"
