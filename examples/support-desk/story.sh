#!/bin/bash
# A day at the support desk. It writes into the current folder, and needs an empty database in $PLANCHAIN_DB.
set -euo pipefail
here=$(dirname "$0")
trap 'kill $(jobs -p) 2>/dev/null || true' EXIT

# Each folder under machines/ stands for a machine, with keys that no other has.
on() { PLANCHAIN_HOME=machines/$1 "${@:2}"; }
ada() { on ada planchain "$@" --ledger "$url"; }

echo "== The operator starts the server, and trusts Ada as an owner"
owner=$(on ada planchain keys new owner)
PLANCHAIN_HOME=machines/server planchain serve --port 0 --owner "$owner" >url.txt 2>server.log &
until [ -s url.txt ]; do kill -0 $!; sleep 0.2; done
url=$(head -1 url.txt)
unset PLANCHAIN_DB

echo "== Ada tests the plan, and signs it once"
on ada planchain test "$here/plan.yaml"
ada issue "$here/plan.yaml" --name support-1 \
    --starter "$(on worker-0 planchain keys new worker)" --starter "$(on worker-1 planchain keys new worker)"

echo "== Two workers settle a thousand tickets, and Ada approves the one large refund"
PLANCHAIN_HOME=machines/worker-0 python "$here/worker.py" "$url" 0 2 >done-0.jsonl &
first=$!
until question=$(ada pending --json | grep -oE '[0-9a-f]{64}'); do kill -0 $first; sleep 1; done
ada approve "$question"
on worker-1 python "$here/worker.py" "$url" 1 2 >done-1.jsonl
wait $first
ada calls refund --where 'amount > 100'

echo "== She tries a tighter plan on the day's calls, before it goes live"
sed 's/amount: 300}/amount: 150}/' "$here/plan.yaml" >tighter.yaml
ada replay tighter.yaml --since 1d || [ $? = 1 ]

echo "== A customer asks to be forgotten"
ada erase --subject c-1000 --why "They asked by letter"

echo "== An auditor checks everything, with only the export and the public keys"
ada export day.export
ada trust >trust.txt
planchain verify day.export --trust trust.txt
