#!/usr/bin/env bash
# Workflows are checked by actionlint. Put one at .tools/actionlint/bin/actionlint, by what this machine has.
set -euo pipefail
cd "$(dirname "$0")/.."

version=1.7.12
prefix="$PWD/.tools/actionlint"
has() { command -v "$1" >/dev/null; }

if [ -x "$prefix/bin/actionlint" ]; then exit 0; fi
rm -rf "$prefix"

if has actionlint; then
  mkdir -p "$prefix/bin"
  exec ln -s "$(command -v actionlint)" "$prefix/bin/actionlint"
fi
for conda in micromamba mamba conda; do
  if has "$conda" && "$conda" create -q -y -p "$prefix" --override-channels -c conda-forge "actionlint=$version"; then
    exit 0
  fi
done
if has go && GOBIN="$prefix/bin" go install "github.com/rhysd/actionlint/cmd/actionlint@v$version"; then
  exit 0
fi

echo "The tests of workflows need actionlint. Put it on the PATH, or install Go, micromamba or conda." >&2
exit 1
