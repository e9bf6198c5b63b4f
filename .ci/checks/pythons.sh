# One corpus, audited on the oldest and the newest Python: no verdict may depend on Python's Unicode tables.
for version in 3.11 3.15; do
  python="$CI_TOOLS/python-$version"
  [ -x "$python/bin/python" ] || micromamba create -q -y -p "$python" -c conda-forge "python=$version"
  [ -d "$python/env" ] || uv venv -q -p "$python/bin/python" "$python/env"
  uv pip install -q -p "$python/env" -c requirements.lock -e '.[test]'
  "$python/env/bin/pytest" -q -p no:cacheprovider tests/frozen tests/verifier/test_unicode.py | tail -n 5
done
