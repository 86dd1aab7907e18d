# shellcheck shell=bash
# Sourced after servers.sh. Installs what the tests need beside the servers.

# For the OIDC provider.
has npm || install_programs node nodejs 'nodejs npm' node
if [ ! tests/node/node_modules/.package-lock.json -nt tests/node/package-lock.json ]; then
  echo "Installing the tests' npm packages into tests/node" >&2
  npm ci --prefix tests/node --silent --ignore-scripts --no-audit --no-fund
fi

# For the example peers, the mail server and the check of webhooks' signatures.
has typst || install_programs typst typst typst typst
if [ ! .tools/python/installed -nt tests/requirements.txt ]; then
  python3 -c 'import ensurepip, venv' 2>/dev/null || install_programs python3 python python3-venv python
  echo "Installing the tests' Python packages into .tools/python" >&2
  python3 -m venv .tools/python
  .tools/python/bin/python -m pip install --quiet --disable-pip-version-check --requirement tests/requirements.txt
  touch .tools/python/installed
fi

# For the console: Chromium or Chrome. conda-forge has neither, and Homebrew has only Chrome.
find_browser() {
  local browser
  for browser in chromium chromium-browser google-chrome {,"$HOME"}'/Applications/Google Chrome.app/Contents/MacOS/Google Chrome'; do
    command -v "$browser" && return
  done
}
if [ -z "${CHROMIUM:-}" ]; then
  find_browser >/dev/null || install_from_system chromium '--cask google-chrome'
  CHROMIUM=$(find_browser)
fi
export CHROMIUM

# For the alert rules. Unpacked and not installed, which would start a Prometheus.
PATH=$PATH:$PWD/.tools/promtool/usr/bin
if ! has promtool && has apt-get; then
  echo "Unpacking promtool into .tools/promtool" >&2
  as_root apt-get update --quiet >&2
  mkdir -p .tools/promtool
  (cd .tools/promtool && { apt-get download promtool || apt-get download prometheus; } 2>/dev/null && dpkg --extract ./*.deb .) >&2
fi
has promtool || install_from_system prometheus prometheus

# conda-forge has no PgBouncer.
has pgbouncer || [ -x /usr/sbin/pgbouncer ] || install_from_system pgbouncer pgbouncer
