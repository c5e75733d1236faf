# Sourced by the other scripts, which set ROOT.

VENV="$ROOT/.venv"

fail() {
    echo "$1" >&2
    exit 1
}

is_supported_python() {
    "$1" -c 'import sys; sys.exit(sys.version_info < (3, 15))' 2>/dev/null
}

find_python() {
    for candidate in python3 python python3.15; do
        if is_supported_python "$candidate"; then
            echo "$candidate"
            return
        fi
    done
    fail "Superchat needs Python 3.15 or newer, and PATH has $(python3 --version 2>/dev/null || echo none)."
}

# Installs the requirements file $1 into .venv, unless it is unchanged since the last installation.
# Creates .venv first if it is missing, broken, or made by an older Python.
install_requirements() {
    if ! is_supported_python "$VENV/bin/python" || ! "$VENV/bin/python" -c 'import pip' 2>/dev/null; then
        python=$(find_python) || exit 1
        "$python" -m venv --clear "$VENV" >/dev/null 2>&1 ||
            fail "Cannot create $VENV. On Debian or Ubuntu, install the package python3-venv."
    fi
    requirements_text=$(cat "$ROOT/requirements.txt" "$ROOT/$1")
    if [ "$requirements_text" != "$(cat "$VENV/$1.installed" 2>/dev/null)" ]; then
        echo "Installing $1 into .venv..."
        "$VENV/bin/python" -m pip install --disable-pip-version-check -r "$ROOT/$1" >"$VENV/install.log" 2>&1 ||
            fail "Installing failed: $(tail -n 1 "$VENV/install.log") (more in .venv/install.log)"
        echo "$requirements_text" >"$VENV/$1.installed"
    fi
}
