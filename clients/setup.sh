# Sourced by check and generate. Installs the pinned tools, and sets $scratch.

if [[ ! -f ${THREADMEND_BIN:-} || ! -x $THREADMEND_BIN ]]; then
    echo "set THREADMEND_BIN to the path of a threadmend binary" >&2
    exit 2
fi
THREADMEND_BIN=$(realpath "$THREADMEND_BIN")
export THREADMEND_BIN
cd "$(dirname "${BASH_SOURCE[0]}")"
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# Each stamp is written last, so an install that was cut short is done again.
wanted=$(pwd && python3 --version && cat python/pyproject.toml python/requirements-dev.txt)
if [[ ! -f python/.venv/installed || $(<python/.venv/installed) != "$wanted" ]]; then
    python3 -m venv --clear python/.venv
    python/.venv/bin/pip install --quiet --disable-pip-version-check -r python/requirements-dev.txt
    python/.venv/bin/pip install --quiet --disable-pip-version-check --no-build-isolation --editable python/
    echo "$wanted" >python/.venv/installed
fi
PATH=$PWD/python/.venv/bin:$PATH

if ! cmp --silent typescript/package-lock.json typescript/node_modules/installed; then
    (cd typescript && npm ci --ignore-scripts --no-audit --no-fund && cp package-lock.json node_modules/installed)
fi

GENERATED=(python/src/threadmend/{types,methods}.py typescript/src/schema.ts)

# Writes those files into $scratch. In place, the generator would pick up other format settings.
generate() {
    "$THREADMEND_BIN" openapi >"$scratch/openapi.json"
    python python/generate.py "$scratch/openapi.json" "$scratch"
    # A parameter that has a default must stay optional.
    typescript/node_modules/.bin/openapi-typescript "$scratch/openapi.json" \
        --default-non-nullable=false --empty-objects-unknown >"$scratch/schema.ts"
}
