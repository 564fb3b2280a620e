# Sourced. Sets $cache, and puts a Node that OpenClaw accepts on PATH.
cache=${XDG_CACHE_HOME:-$HOME/.cache}/threadmend-openclaw

if ! node -e 'const [a, b] = process.versions.node.split("."); process.exit(a == 24 && b >= 16 ? 0 : 1)'; then
  if [[ ! -x $cache/node/bin/npm ]]; then
    if ! command -v micromamba >/dev/null; then
      echo "OpenClaw needs Node 24.16 or a later 24. Put that, or micromamba to install it, on PATH." >&2
      exit 1
    fi
    micromamba create --quiet --yes --prefix "$cache/node" --channel conda-forge 'nodejs>=24.16,<25'
  fi
  PATH=$cache/node/bin:$PATH
fi
