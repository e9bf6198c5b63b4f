# bubblewrap, the programs that the tests confine, and sandbox-runtime with what it needs on Linux.
if ! type bwrap socat rg curl make >/dev/null 2>&1; then
  as_root=$([ "$(id -u)" = 0 ] || echo sudo)
  $as_root apt-get update -qq
  $as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends \
    bubblewrap socat ripgrep curl make >/dev/null
fi
sandbox_runtime="$CI_TOOLS/sandbox-runtime"
sandbox_version="@anthropic-ai/sandbox-runtime@0.0.78"
if [ "$(cat "$sandbox_runtime/versions" 2>/dev/null)" != "$sandbox_version" ]; then
  mkdir -p "$sandbox_runtime"
  npm install --prefix "$sandbox_runtime" --no-audit --no-fund --no-update-notifier --loglevel=error "$sandbox_version" &&
    echo "$sandbox_version" >"$sandbox_runtime/versions"
fi
export PLANCHAIN_TEST_SRT="$sandbox_runtime/node_modules/.bin/srt"
