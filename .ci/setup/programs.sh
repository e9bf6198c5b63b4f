# The programs whose own help the contracts are held against, at the versions that the contracts describe.
programs="$CI_TOOLS/programs"
program_versions="docker-cli=29.5.2 docker-compose=5.5.1 gh=2.102.0 git=2.56.0 jq=1.8.2 kubernetes-client=1.34.3
  kubernetes-helm=4.2.0 nodejs=24.16.0 pnpm=10.33.0 prettier=3.8.1 ripgrep=15.2.0 terraform=1.15.5 tree=2.3.2 uv=0.12.21"
command -v cargo >/dev/null || program_versions+=" rust"
if [ "$(cat "$programs/versions" 2>/dev/null)" != "$program_versions" ]; then
  # shellcheck disable=SC2086
  micromamba create -q -y -p "$programs" -c conda-forge $program_versions && echo "$program_versions" >"$programs/versions"
fi
if ! command -v man >/dev/null || ! command -v file >/dev/null; then
  as_root=$([ "$(id -u)" = 0 ] || echo sudo)
  $as_root apt-get update -qq
  $as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends file man-db >/dev/null
fi
export PLANCHAIN_TEST_PROGRAMS="$programs/bin"
