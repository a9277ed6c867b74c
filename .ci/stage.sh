# shellcheck shell=bash
# Sourced by .ci/run and .ci/full.

stage() { # stage NAME COMMAND...
  local started=$SECONDS
  printf '\n== %s\n' "$1"
  "${@:2}"
  printf '== %s: passed in %d s\n' "$1" $((SECONDS - started))
}
