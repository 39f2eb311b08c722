#!/usr/bin/env bash
# The HTML report and the dashboard are tested in Chromium. Install one if there is none.
set -euo pipefail
cd "$(dirname "$0")/.."

for name in chromium google-chrome chromium-browser; do
  if command -v "$name" >/dev/null; then exit 0; fi
done

if [ "$(id -u)" = 0 ] && command -v apt-get >/dev/null && grep -q '^ID=debian' /etc/os-release; then
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends chromium fonts-dejavu-core
else
  .venv/bin/playwright install --only-shell chromium
fi
