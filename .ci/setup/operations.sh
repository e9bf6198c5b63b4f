# The tools that check the systemd unit and the alert rules.
as_root=$([ "$(id -u)" = 0 ] || echo sudo)
export PLANCHAIN_TEST_PROMTOOL="$CI_TOOLS/prometheus/usr/bin/promtool"
if ! command -v systemd-analyze >/dev/null; then
    $as_root apt-get update -qq
    $as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends \
        -o DPkg::Lock::Timeout=300 systemd >/dev/null
fi
if [ ! -x "$PLANCHAIN_TEST_PROMTOOL" ]; then  # unpacked, because installing the package would start a server
    $as_root apt-get update -qq
    mkdir -p "$CI_TOOLS/prometheus"
    # Debian 13 moved promtool to a package of its own.
    promtool_package=$(apt-cache show promtool >/dev/null 2>&1 && echo promtool || echo prometheus)
    (cd "$CI_TOOLS/prometheus" && apt-get download -qq "$promtool_package" && dpkg-deb -x ./*.deb . && rm ./*.deb)
fi
