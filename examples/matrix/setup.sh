# Sourced by the scripts beside it. Finds or installs the daemon, Synapse and the bot's packages.

SYNAPSE=matrix-synapse==1.163.2
here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
checkout=$(cd "$here/../.." && pwd)
target=$(realpath -m "${CARGO_TARGET_DIR:-$checkout/target}")

# make_venv FOLDER PIP_ARGUMENT...
make_venv() {
    local folder=$1 wanted
    shift
    # The stamp is written last, so an install that was cut short is done again.
    wanted=$(python3 --version && echo "$folder" "$@")
    if [[ ! -f $folder/installed || $(<"$folder/installed") != "$wanted" ]]; then
        echo "Installing into $folder, which takes about a minute the first time." >&2
        python3 -m venv --clear "$folder"
        "$folder/bin/pip" install --quiet --disable-pip-version-check "$@" >&2
        echo "$wanted" >"$folder/installed"
    fi
}

# Sets $THREADMEND_BIN.
need_daemon() {
    if [[ -z ${THREADMEND_BIN:-} ]]; then
        (cd "$checkout" && CARGO_TARGET_DIR=$target cargo build --locked)
        THREADMEND_BIN=$target/debug/threadmend
    fi
    if [[ ! -f $THREADMEND_BIN || ! -x $THREADMEND_BIN ]]; then
        echo "THREADMEND_BIN: $THREADMEND_BIN is not an executable file" >&2
        exit 2
    fi
    THREADMEND_BIN=$(realpath "$THREADMEND_BIN")
    export THREADMEND_BIN
}

# Sets $SYNAPSE_PYTHON. Synapse has a venv to itself: it is AGPL, and only ever a separate process.
need_synapse() {
    if [[ -z ${SYNAPSE_PYTHON:-} ]]; then
        make_venv "$target/matrix/synapse" "$SYNAPSE"
        SYNAPSE_PYTHON=$target/matrix/synapse/bin/python
    fi
    if ! "$SYNAPSE_PYTHON" -c 'import synapse' 2>/dev/null; then
        echo "SYNAPSE_PYTHON: $SYNAPSE_PYTHON is not a Python that has $SYNAPSE" >&2
        exit 2
    fi
    # Links are kept, because a venv's Python is one.
    SYNAPSE_PYTHON=$(realpath --no-symlinks "$(command -v "$SYNAPSE_PYTHON")")
    export SYNAPSE_PYTHON
}

# run_module NAME ARGUMENT... runs a program of src/, with only the packages that the bot needs.
run_module() {
    local pins
    need_daemon
    need_synapse
    mapfile -t pins < <(grep -E '^(httpx|matrix-nio|openai)==' "$here/../requirements.txt")
    make_venv "$target/matrix/bot" "${pins[@]}" --editable "$checkout/clients/python"
    PYTHONPATH=$here/src exec "$target/matrix/bot/bin/python" -m "$@"
}
