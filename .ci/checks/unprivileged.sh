# The sandbox's tests once more as `nobody`, since root meets other limits. A user who is not root has just that already.
[ "$(id -u)" = 0 ] || exit 0
python=$(.venv/bin/python -c 'import sys; print(sys.base_prefix)')
# Root's home is closed to others, so these mounts put what the tests need of it within reach.
bwrap --dev-bind / / --tmpfs "$HOME" --dir "$python" --ro-bind "$python" "$python" --dir "$PWD" --ro-bind "$PWD" "$PWD" \
  setpriv --reuid=65534 --regid=65534 --clear-groups \
  env PATH="$PWD/.venv/bin:/usr/local/bin:/usr/bin:/bin" USER=nobody LOGNAME=nobody PLANCHAIN_NO_SKIPS=1 \
  pytest -q -p no:cacheprovider tests/sandbox/test_{files,changes,network,work,exec}.py
