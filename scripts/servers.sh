# shellcheck shell=bash
# Sourced by the other scripts, from the top of the checkout. Makes sure that the programs of
# PostgreSQL and RabbitMQ can be found, and installs them if not.
# SERVERS=conda uses conda-forge's newest ones even where others are installed.

conda_prefix=$PWD/.servers

has() { command -v "$1" >/dev/null; }

has_servers() {
  { has initdb || compgen -G '/usr/lib/postgresql/*/bin/initdb' || compgen -G '/usr/pgsql-*/bin/initdb' ||
    compgen -G '/opt/homebrew/opt/postgresql*/bin/initdb' || compgen -G '/usr/local/opt/postgresql*/bin/initdb'; } >/dev/null &&
    { has rabbitmq-server || [ -x /usr/lib/rabbitmq/bin/rabbitmq-server ]; }
}

as_root() { if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi; }

install_from_conda() {
  echo "Installing PostgreSQL and RabbitMQ from conda-forge into $conda_prefix" >&2
  if has micromamba; then
    micromamba create --quiet --yes --prefix "$conda_prefix" --override-channels --channel conda-forge postgresql rabbitmq-server >&2
  else
    [ -f "$conda_prefix/pixi.toml" ] || pixi init --channel conda-forge "$conda_prefix" >&2
    pixi add --manifest-path "$conda_prefix/pixi.toml" postgresql rabbitmq-server >&2
    ln -sfn .pixi/envs/default/bin "$conda_prefix/bin"
  fi
}

if [ "${SERVERS:-}" = conda ] || ! has_servers; then
  if [ -x "$conda_prefix/bin/rabbitmq-server" ]; then
    PATH=$conda_prefix/bin:$PATH
  elif has micromamba || has pixi; then
    install_from_conda
    PATH=$conda_prefix/bin:$PATH
  elif [ "${SERVERS:-}" = conda ]; then
    echo "SERVERS=conda needs micromamba or pixi." >&2
    exit 1
  elif has apt-get; then
    echo "Installing the packages postgresql and rabbitmq-server with apt" >&2
    as_root apt-get update --quiet >&2
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install --quiet --yes postgresql rabbitmq-server >&2
  elif has brew; then
    echo "Installing postgresql@17 and rabbitmq with Homebrew" >&2
    brew install postgresql@17 rabbitmq >&2
  else
    echo "Install PostgreSQL 15 or later and RabbitMQ 3.10 or later, then run this again." >&2
    exit 1
  fi
fi
