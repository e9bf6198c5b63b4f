# The sandbox's tests once more as `nobody`, since root meets other limits. A user who is not root has just that already.
[ "$(id -u)" = 0 ] || exit 0
python=$(.venv/bin/python -c 'import sys; print(sys.base_prefix)')
# Root's home, or a folder above the checkout, may be closed to others. These mounts put what the tests need within reach.
closed=() folder=$PWD
while [ "$folder" != / ]; do
  folder=$(dirname "$folder")
  [ -n "$(find "$folder" -maxdepth 0 -perm -o=x)" ] || closed=(--tmpfs "$folder")
done
bwrap --dev-bind / / --tmpfs "$HOME" "${closed[@]}" \
  --dir "$python" --ro-bind "$python" "$python" --dir "$PWD" --ro-bind "$PWD" "$PWD" \
  setpriv --reuid=65534 --regid=65534 --clear-groups \
  env PATH="$PWD/.venv/bin:/usr/local/bin:/usr/bin:/bin" USER=nobody LOGNAME=nobody TMPDIR=/tmp PLANCHAIN_NO_SKIPS=1 \
  pytest -q -p no:cacheprovider tests/sandbox/test_{files,changes,network,work,exec}.py
