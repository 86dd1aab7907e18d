# shellcheck shell=bash
# Sourced after servers.sh. Installs what the tests need beside the servers.

# For the OIDC provider.
has npm || install_programs node nodejs 'nodejs npm' node
if [ ! tests/node/node_modules/.package-lock.json -nt tests/node/package-lock.json ]; then
  echo "Installing the tests' npm packages into tests/node" >&2
  npm ci --prefix tests/node --silent --ignore-scripts --no-audit --no-fund
fi
