# The fault tests kill their own children, and fail their system calls, with strace.
if ! command -v strace >/dev/null; then
    as_root=$([ "$(id -u)" = 0 ] || echo sudo)
    $as_root apt-get update -qq
    $as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends strace >/dev/null
fi
