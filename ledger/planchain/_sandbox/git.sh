#!/bin/sh
# Stands in for git in the sandbox. A tracked file that is hidden would look changed or deleted, so while git runs the
# index says not to look at it. The list of those files outlives a git that is killed, and the next one clears them.
case " $* " in
*" add "* | *" commit "* | *" stash "* | *" status "* | *" diff "* | *" reset "* | *" checkout "* | *" restore "* | \
    *" switch "* | *" merge "* | *" rebase "* | *" pull "* | *" cherry-pick "* | *" revert "* | *" describe "* | *" grep "*) ;;
*) exec "$PLANCHAIN_GIT" "$@" ;;
esac
[ -z "$PLANCHAIN_GIT_RUNS" ] || exec "$PLANCHAIN_GIT" "$@"

marked=$PLANCHAIN_GIT_FOLDER/planchain-unseen
mark() {
    "$PLANCHAIN_GIT" -C "$PLANCHAIN_GIT_TOP" update-index "$1" --stdin <"$marked" 2>/dev/null
}
tracked=$(xargs -0 "$PLANCHAIN_GIT" -C "$PLANCHAIN_GIT_TOP" --literal-pathspecs ls-files -t -- \
    <"$PLANCHAIN_GIT_UNSEEN" 2>/dev/null | sed -n 's/^H //p')
[ -z "$tracked" ] || { printf '%s\n' "$tracked" >>"$marked"; } 2>/dev/null
[ -s "$marked" ] || exec "$PLANCHAIN_GIT" "$@"

trap 'mark --no-skip-worktree && rm -f "$marked"' EXIT
trap 'exit 130' INT
trap 'exit 143' TERM HUP
mark --skip-worktree
PLANCHAIN_GIT_RUNS=1 "$PLANCHAIN_GIT" "$@"
