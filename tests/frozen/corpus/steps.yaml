# Steps, budgets and time.
order:
  plan:
    tools: {bash: {shell: command}}
    allow: {shell: [edit, lint, test, ship, leak, send, "true"]}
    deny: {shell: ship --force}
    steps:
      any: {shell: [edit, lint]}
      edit: {shell: edit}
      lint: {shell: lint}
      test: {shell: {exact: test}, reset_by: [lint, edit]}
      ship: {shell: ship, after: [lint, test], max_calls: 3}
      leak: {shell: leak}
      send: {shell: send, until: [ship, leak], max_calls: 1}
  script:
    - [out_of_order, sh, ship]
    - [denied, sh, ship --force]
    - [out_of_scope, sh, ship && other]
    - [out_of_order, sh, ship && send]
    - [closed, sh, leak && send && send]
    - [ok, sh, send]
    - [ok, sh, lint]
    - [finish]
    - [ok, sh, test || true]
    - [finish]
    - [ok, sh, test -x]
    - [finish]
    - [ok, sh, test]
    - [finish, false]
    - [ok, sh, test]
    - [finish, null]
    - [superseded, finish]
    - [out_of_order, sh, ship]
    - [ok, sh, test]
    - [name, slow]
    - [ok, sh, test]
    - [finish]
    - [out_of_order, sh, edit && ship]
    - [ok, sh, ship]
    - [closed, sh, send]
    - [ok, sh, edit]
    - [name, editing]
    - [ok, sh, test]
    - [finish]
    - [out_of_order, sh, ship]
    - [finish, true, editing]
    - [ok, sh, edit && test]
    - [finish]
    - [out_of_order, sh, ship]
    - [ok, sh, test]
    - [finish]
    - [finish, true, slow]
    - [over_limit, sh, ship && ship && ship]
    - [ok, delegate, helper, {steps: {late: {shell: leak, after: test}}}]
    - [as, helper]
    - [ok, sh, ship && ship && leak]
    - [as]
    - [over_limit, sh, ship]

amounts:
  plan:
    allow: {call: [pay, once, twice, soft]}
    steps:
      pay: {call: [pay], max_total: {amount: 0.3, fee: 10}}
      once: {call: [once], once_per: id}
      twice: {call: [twice], once_per: id}
      soft: {call: [soft], max_total: {n: 1}, max_calls: 1, otherwise: ask}
  script:
    - [ok, call, pay, {amount: 0.1, fee: 0}]
    - [over_limit, call, pay, {amount: 0.21, fee: 0}]
    - [over_limit, call, pay, {amount: 0, fee: 11}]
    - [ok, call, pay, {amount: 0.2, fee: 10}]
    - [over_limit, call, pay, {amount: 1.0e-100, fee: 0}]
    - [unreadable, call, pay, {amount: 1.0e-101, fee: 0}]
    - [over_limit, call, pay, {amount: 9.0e+99, fee: 0}]
    - [unreadable, call, pay, {amount: 1.0e+100, fee: 0}]
    - [unreadable, call, pay, {amount: -1, fee: 11}]
    - [unreadable, call, pay, {amount: "0", fee: 0}]
    - [unreadable, call, pay, {amount: false, fee: 0}]
    - [unreadable, call, pay, {fee: 0}]
    - [ok, call, once, {id: 1}]
    - [over_limit, call, once, {id: " 1.0\n"}]
    - [over_limit, call, once, {id: [2, "١"]}]
    - [over_limit, call, once, {id: [2, "2e0"]}]
    - [ok, call, once, {id: [true, false, " a ", A, "1_0", "+011", "-0", NaN, Infinity, "1e999", "0x1", {a: ["1", true], b: " 2"}]}]
    - [over_limit, call, once, {id: "true"}]
    - [ok, call, once, {id: [!join [["0", 399], "7"], !join [["0", 400], "7"]]}]
    - [ok, call, twice, {id: 1}]
    - [unreadable, call, once]
    - [unreadable, call, once, {id: []}]
    - [unreadable, call, once, {id: [5, [6]]}]
    - [unreadable, call, once, {id: !!binary AAEC}]
    - [over_limit, call, once, {id: !range 1024}]
    - [unreadable, call, once, {id: !range 1025}]
    - [ok, call, soft, {n: 1}]
    - [unreadable, call, soft]
    - [needs_approval, call, soft, {n: 1}]
    - [approve]
    - [ok, call, soft, {n: 1}]

too-large-first:
  plan: {tools: {save: {write: path}}, allow: {write: "**"}, steps: {s: {call: [save], max_total: {n: 1}}}}
  script:
    - [too_large, call, save, {path: !join [[a, 5000]]}]

budgets:
  plan: {allow: {call: [a]}, ask: {call: [q]}, budget: {calls: 4}}
  script:
    - [ok, delegate, denials, {budget: {denials: 2}}]
    - [ok, delegate, tokens, {budget: {tokens: 10}}]
    - [ok, delegate, usd, {budget: {calls: 4, usd: 0.3}}]
    - [as, denials]
    - [out_of_scope, call, b]
    - [needs_approval, call, q]
    - [ok, call, a]
    - [out_of_scope, call, b]
    - [over_limit, call, a]
    - [as, tokens]
    - [spend, {tokens: 9}]
    - [ok, call, a]
    - [spend, {tokens: 1}]
    - [over_limit, call, q]
    - [as, usd]
    - [spend, {usd: 0.1}]
    - [too_large, spend, {usd: 1.0e+100}]
    - [ok, call, a]
    - [spend, {usd: 0.2}]
    - [over_limit, call, a]
    - [as]
    - [ok, call, a]
    - [over_limit, call, a]

expiry:
  plan: {allow: {call: [a]}, ask: {call: [q]}, expires: 10m}
  script:
    - [ok, delegate, brief, {expires: 1m}]
    - [wait, 120]
    - [as, brief]
    - [expired, call, a]
    - [as]
    - [wait, -60]
    - [ok, call, a]
    - [wait, -0.001]
    - [expired, call, a]
    - [wait, 540]
    - [needs_approval, call, q]
    - [name, question]
    - [request, {expires: 10m}]
    - [name, longer]
    - [ok, call, a]
    - [wait, 0.001]
    - [finish]
    - [expired, call, a]
    - [expired, refine, {}]
    - [expired, request, {allow: {call: [b]}}]
    - [expired, approve, null, question]
    - [ok, reject, null, question]
    - [ok, approve, null, longer]
    - [ok, call, a]

observing:
  plan:
    mode: observe
    tools: {write: {write: v}}
    allow: {call: [a]}
    ask: {call: [q]}
    deny: {call: [d]}
    steps: {a: {call: [a, d], max_calls: 1}, sums: {call: [p], max_total: {m: 1, n: 1}}}
  script:
    - [ok, call, a]
    - [over_limit, call, a]
    - [needs_approval, call, q]
    - [out_of_scope, call, b]
    - [erase]
    - [denied, call, d]
    - [unreadable, call, p, {n: 1}]
    - [unreadable, call, write, {v: [out/a, 7]}]
    - [denied, call, write, {v: ../ledger/ledger.db}]
    - [denied, call, write, {v: ../ledger/ledger.db, n: 1.0e+500}]
    - [revoke]
    - [revoked, call, a]
