# shellcheck shell=bash
# Sourced by the other scripts, from the top of the checkout. Makes sure that the programs of
# PostgreSQL and RabbitMQ can be found, and installs them if not.
# SERVERS=conda uses conda-forge's newest ones even where others are installed.

has() { command -v "$1" >/dev/null; }

has_servers() {
  { has initdb || compgen -G '/usr/lib/postgresql/*/bin/initdb' || compgen -G '/usr/pgsql-*/bin/initdb' ||
    compgen -G '/opt/homebrew/opt/postgresql*/bin/initdb' || compgen -G '/usr/local/opt/postgresql*/bin/initdb'; } >/dev/null &&
    { has rabbitmq-server || [ -x /usr/lib/rabbitmq/bin/rabbitmq-server ]; }
}

as_root() { if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi; }

# from_conda NAME PACKAGE...: into .tools/NAME, once, and onto the PATH.
from_conda() {
  local prefix=$PWD/.tools/$1
  shift
  if [ ! -e "$prefix/installed" ]; then
    has micromamba || has pixi || return 1
    echo "Installing $* from conda-forge into $prefix"
    rm -rf "$prefix"
    if has micromamba; then
      micromamba create --quiet --yes --prefix "$prefix" --override-channels --channel conda-forge "$@" || exit
    else
      pixi init --channel conda-forge "$prefix" && pixi add --manifest-path "$prefix/pixi.toml" "$@" || exit
      ln -s .pixi/envs/default/bin "$prefix/bin"
    fi
    touch "$prefix/installed"
  fi
  PATH=$prefix/bin:$PATH
}

# install_programs NAME 'CONDA PACKAGES' 'APT PACKAGES' 'HOMEBREW PACKAGES'
# shellcheck disable=SC2086 # The lists are meant to split.
install_programs() { from_conda "$1" $2 >&2 || install_from_system "$3" "$4"; }

# shellcheck disable=SC2086
install_from_system() {
  if has apt-get; then
    echo "Installing $1 with apt"
    as_root apt-get update --quiet
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install --quiet --yes --no-install-recommends $1
  elif has brew; then
    echo "Installing $2 with Homebrew"
    brew install $2
  else
    echo "Install $1, then run this again."
    exit 1
  fi
} >&2

if [ "${SERVERS:-}" = conda ]; then
  from_conda servers postgresql rabbitmq-server >&2 || { echo "SERVERS=conda needs micromamba or pixi." >&2 && exit 1; }
elif ! has_servers; then
  install_programs servers 'postgresql rabbitmq-server' 'postgresql rabbitmq-server' 'postgresql@17 rabbitmq'
fi
