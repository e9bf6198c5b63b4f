# An independent COSE library. It pins an older cbor2 than ours, so it needs an environment of its own.
if ! "$CI_TOOLS/cwt/bin/python" -c "import cwt" 2>/dev/null; then
    python3 -m venv --clear "$CI_TOOLS/cwt"
    "$CI_TOOLS/cwt/bin/pip" install --quiet --disable-pip-version-check "cwt>=3.3,<4"
fi
export PLANCHAIN_CWT_PYTHON="$CI_TOOLS/cwt/bin/python"
