# The demo must run outside the checkout, from a wheel and from a git URL, beside a host's own schemas.py and ledger.py.
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
checkout=$PWD
uv build -q --wheel --out-dir "$scratch/dist"
cd "$scratch"
for name in schemas ledger verifier; do
  echo "raise SystemExit('the host module $name.py was imported')" > "$name.py"
done
for source in "$scratch"/dist/*.whl "git+file://$checkout"; do
  rm -rf env
  python3 -m venv --without-pip env
  uv pip install -q -p env -c "$checkout/requirements.lock" "$source"
  for command in "env/bin/planchain" "env/bin/python -m planchain"; do
    PYTHONPATH=$scratch $command demo > demo.txt
    grep -q "verified" demo.txt
  done
  echo "the demo runs when installed from ${source##*/}"
done
