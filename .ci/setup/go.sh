# Builds tests/verifier/log/sumdb_check.go against Go's own sumdb packages, as Debian ships them.
export PLANCHAIN_SUMDB_CHECK="$CI_TOOLS/sumdb-check-$(cksum <tests/verifier/log/sumdb_check.go | cut -d' ' -f1)"
if [ ! -x "$PLANCHAIN_SUMDB_CHECK" ]; then
    if ! command -v go >/dev/null || [ ! -d /usr/share/gocode/src/golang.org/x/mod ]; then
        as_root=$([ "$(id -u)" = 0 ] || echo sudo)
        $as_root apt-get update -qq
        $as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends \
            golang-go golang-golang-x-mod-dev >/dev/null
    fi
    # Go 1.23 and later read this file; nothing is to be counted or fetched.
    mkdir -p "$CI_TOOLS/go-config/go/telemetry"
    echo off >"$CI_TOOLS/go-config/go/telemetry/mode"
    XDG_CONFIG_HOME="$CI_TOOLS/go-config" GOCACHE="$CI_TOOLS/go-cache" GOPATH=/usr/share/gocode GO111MODULE=off \
        GOPROXY=off GOTOOLCHAIN=local CGO_ENABLED=0 go build -o "$PLANCHAIN_SUMDB_CHECK" tests/verifier/log/sumdb_check.go
fi
