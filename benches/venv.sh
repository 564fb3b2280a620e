# Sourced by run and check.

# Makes sure that .venv in the current folder holds what the named requirements file lists.
make_venv() {
    local wanted stamp=.venv/$1.installed
    wanted=$(pwd && python3 --version && cat requirements*.txt)
    if [[ -f $stamp && $(<"$stamp") == "$wanted" ]]; then
        return
    fi
    python3 -m venv --clear .venv
    .venv/bin/pip install --quiet --disable-pip-version-check -r "$1" >&2
    # The stamps are written last, so an install that was cut short is done again.
    echo "$wanted" | tee .venv/requirements.txt.installed >"$stamp"
}
