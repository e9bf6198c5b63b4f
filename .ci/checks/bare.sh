# The README's test command installs no framework and no PostgreSQL driver, so no test module may need one to load.
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
python3 -m venv --without-pip "$scratch/env"
uv pip install -q -p "$scratch/env" -c requirements.lock -e '.[test]'
"$scratch/env/bin/pytest" -q --collect-only -p no:cacheprovider | tail -n 1
