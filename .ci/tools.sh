# shellcheck shell=bash
# Sourced by scripts that use what .ci/install sets up.
tools=${DOORSTEP_TOOLS:-$HOME/.cache/doorstep-tools}
# Debian keeps haproxy and ip in sbin, which is not on every user's PATH.
PATH=$PATH:/usr/sbin:/sbin
if [ -d "$tools" ]; then
  PATH=$tools/bin:$tools/venv/bin:$PATH
fi
export PATH
export NODE_PATH=$tools/node/node_modules
