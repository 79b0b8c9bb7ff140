# shellcheck shell=bash
# Git's work on the sandbox's side. Run as: bash -c "$(cat worktree.sh)" bash FUNCTION ARGUMENTS...
#
# Snapshots use a repository of their own, $GIT_DIR, so that nothing the model does to .git
# changes what is saved. None of this is trusted: the supervisor checks whatever comes out.
set -eu -o pipefail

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

# Git would record a nested repository as a bare link, and lose its files. One entry in the index
# makes it an ordinary folder, and `git add` then drops the entry.
flatten_nested_repositories() {
  local path found=yes
  while [ "$found" ]; do
    found=
    while IFS= read -r -d '' path; do
      git update-index --add --replace --cacheinfo \
        "100644,$(git hash-object -w --stdin </dev/null),$path.shiftwork-nested"
      found=yes
    done < <(git ls-files -z --others --exclude-standard | grep -az '/$')
  done
}

# An ignored file is saved if the model's own index has it, as after `git add -f`.
follow_models_index() {
  local list=$GIT_DIR/ignored-but-tracked
  [ -f .git/objects/info/alternates ] && [ -f .git/index ] || return 0
  GIT_INDEX_FILE=$PWD/.git/index git ls-files -zci --exclude-standard >"$list" 2>/dev/null || return 0
  git ls-files -zci --exclude-standard | git update-index -z --force-remove --stdin
  git update-index -z --add --remove --replace --stdin <"$list"
}

# snapshot START_TREE LAST_TREE RECORD_FOLDER > "TREE COMPLETE?" and a pack of what is new
snapshot() {
  local complete=yes tree
  rm -f "$GIT_DIR/index.lock"
  git read-tree --reset "$1"
  flatten_nested_repositories
  git add --all --ignore-errors || complete=no
  follow_models_index || complete=no
  if [ -d "$3" ] && [ ! -L logs ] && [ "$(ls -A "$3")" ]; then
    git add --force --ignore-errors -- ":(literal)$3" || complete=no
  fi
  tree=$(git write-tree)
  echo "$tree $complete"
  [ "$tree" = "$2" ] || printf '%s\n' "$tree" "^$1" "^$2" | git pack-objects --revs --stdout -q --window=0
}

# restore TREE STAGE? < PACK
restore() {
  take_in
  git read-tree --reset -u "$1"
  git clean -ffdq
  [ "$2" = no ] || [ ! -d .git ] || cp -p "$GIT_DIR/index" .git/index
}

ignored() { git ls-files -z --others --ignored --exclude-standard --directory; }

# sweep < PATTERNS_TO_KEEP
sweep() {
  local keep=() pattern
  while IFS= read -r pattern; do keep+=(-e "$pattern"); done
  LC_ALL=C git -c core.quotePath=false clean -ffdx "${keep[@]}"
}

"$@"
