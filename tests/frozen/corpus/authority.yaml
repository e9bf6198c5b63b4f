# Who may do what: approvals, grants, delegation, endings and keys.
approvals:
  plan:
    tools: {write: {write: v}}
    allow: {call: [pay]}
    ask: {call: {pay: {n: {min: 50}}}, write: ["a/**", "b/**"]}
    steps: {pay: {call: [pay], max_total: {n: 200}}}
  script:
    - [needs_approval, call, pay, {n: 60}]
    - [needs_approval, call, pay, {n: 60}]
    - [name, first]
    - [wait, 3599.999]
    - [approve]
    - [wait, 3599.999]
    - [needs_approval, call, pay, {n: 60}, src]
    - [ok, call, pay, {n: 60}]
    - [receipt, approved]
    - [expired, approve, null, first]
    - [needs_approval, call, pay, {n: 60}]
    - [wait, 1800]
    - [reject]
    - [rejected, approve]
    - [wait, 1801]
    - [rejected, call, pay, {n: 60}]
    - [needs_approval, call, pay, {n: 60}]
    - [wait, 3600]
    - [expired, approve]
    - [needs_approval, call, pay, {n: 60}]
    - [approve]
    - [wait, 1800]
    - [approve]
    - [wait, 1800]
    - [needs_approval, call, pay, {n: 60}]
    - [approve]
    - [reject]
    - [rejected, call, pay, {n: 60}]
    - [needs_approval, call, pay, {n: 140}]
    - [approve]
    - [ok, call, pay, {n: 1}]
    - [over_limit, call, pay, {n: 140}]
    - [needs_approval, call, write, {v: [b/x, a/x]}]
    - [approve]
    - [ok, call, write, {v: [b/x, a/x]}]

quorum:
  plan: {otherwise: ask, approvers: [ann, bob, cy], quorum: 2}
  script:
    - [needs_approval, call, a]
    - [approve, ann]
    - [approve, ann]
    - [needs_approval, call, a]
    - [approve, bob]
    - [wait, 1]
    - [approve, cy]
    - [wait, 3599]
    - [needs_approval, call, a]
    - [approve, bob]
    - [approve, cy]
    - [ok, call, a]
    - [needs_approval, call, a]
    - [approve, ann]
    - [reject, cy]
    - [rejected, call, a]
    - [needs_approval, call, a]
    - [reject]
    - [rejected, call, a]
    - [name_taken, delegate, helper, null, ann]

grants:
  plan:
    allow: {call: [a]}
    deny: {call: [d]}
    budget: {calls: 2, tokens: 50}
    steps: {a: {call: [a], max_calls: 1, max_total: {m: 5, n: 5}}, b: {call: [b], max_calls: 0}}
  script:
    - [ok, delegate, helper]
    - [as, helper]
    - [ok, call, a, {m: 1, n: 5}]
    - [request, {allow: {call: [b]}, budget: {calls: 9}, steps: {a: {max_calls: 2, max_total: {n: 7}}, b: {max_calls: 1}}}]
    - [approve]
    - [expired, approve]
    - [over_limit, call, a, {m: 1, n: 3}]
    - [ok, call, a, {m: 4, n: 2}]
    - [over_limit, call, a, {m: 0, n: 0}]
    - [ok, call, b]
    - [out_of_scope, call, voucher, {n: 15}]
    - [grant]
    - [ok, call, voucher, {n: 14}]
    - [ok, delegate, below, {allow: {call: {b: {n: 1}}}}]
    - [request, {allow: {call: [c]}}]
    - [reject]
    - [rejected, approve]
    - [request, {allow: {call: [c]}}]
    - [ok, refine, {allow: {call: [a]}}]
    - [superseded, approve]
    - [out_of_scope, call, b]
    - [as]
    - [over_limit, call, a, {m: 0, n: 0}]
    - [out_of_scope, call, b]

delegates:
  plan: {allow: {call: [a, b, c]}, ask: {call: [q]}}
  script:
    - [ok, delegate, kept]
    - [ok, delegate, kept-not]
    - [ok, delegate, remote, null, remote]
    - [name_taken, delegate, again, null, remote]
    - [as, kept]
    - [ok, delegate, below]
    - [as, remote, remote]
    - [race, remote, {}, [ok, call, a]]  # logged as `superseded`, and then made again
    - [race, remote, {deny: {call: [c]}}, [denied, call, c]]
    - [race, remote, {}, [unreadable, call, a, [not, a, map]]]
    - [race, remote, {}, [too_large, call, a, {n: 1.0e+500}]]
    - [race, remote, {}, [superseded, refine, {goal: Too late}]]
    - [race, remote, {}, [superseded, request, {allow: {call: [e]}}]]
    - [as]
    - [ok, refine, {allow: {call: [a]}, keep: [remote, kept]}]
    - [out_of_scope, call, b]
    - [as, kept-not]
    - [out_of_scope, call, b]
    - [widens, child, {call: {b: {n: 1}}}]
    - [as, kept/below]
    - [ok, call, b]
    - [receipt, delegate]
    - [as]
    - [dismiss, kept/below]
    - [as, kept/below]
    - [revoked, call, a]
    - [as, kept]
    - [ok, call, a]
    - [close]
    - [finish]
    - [spend, {tokens: 1}]
    - [revoked, close]
    - [revoked, delegate, late]
    - [as]
    - [rotate]
    - [ok, call, a]
    - [revoke]
    - [as, kept-not]
    - [revoked, call, a]

erased:
  plan: {allow: {call: [a]}, ask: {call: [q]}, steps: {a: {call: [a], once_per: id}}, budget: {calls: 3}}
  script:
    - [ok, call, a, {id: 1}]
    - [needs_approval, call, q]
    - [approve]
    - [erase]
    - [over_limit, call, a, {id: 1}]
    - [ok, call, q]
    - [ok, call, a, {id: 2}]
    - [out_of_scope, call, b]
    - [close]
    - [revoked, call, a]
    - [erase]

# A refinement that binds a delegate is not the parent of the delegate's own next record.
broken-chain:
  plan: {allow: {call: [a, b]}, delegate: 3}
  script:
    - [ok, refine, {}]
    - [ok, delegate, helper]
    - [ok, refine, {allow: {call: [a]}, delegate: 1, deny: {call: [d]}}]
    - [as, helper]
    - [widens, refine, {allow: {call: {b: {n: 1}}}}]
    - [too_deep, delegate, below]

# A grant raises what a plan has, and never sets or lowers a limit.
raising:
  plan: {allow: {call: [a]}, steps: {a: {call: [a], max_total: {n: 0}}}}
  script:
    - [ok, refine, {expires: 10m, budget: {calls: 1}, steps: {a: {max_calls: 1}}}]
    - [request, {expires: 20m}]
    - [name, shorter]
    - [request, {expires: 30m, budget: {calls: 5}, steps: {a: {max_calls: 3}}}]
    - [approve]
    - [approve, null, shorter]
    - [over_limit, call, a, {n: 1}]
    - [wait, 1500]
    - [ok, call, a, {n: 0}]
    - [ok, call, a, {n: 0}]
    - [request, {expires: 10m}]
    - [wait, 600]
    - [expired, approve]

crowded:
  plan: {ask: {call: [q]}}
  script:
    - [needs_approval, call, q]
    - [name, oldest]
    - [times, 63, [ok, request, {allow: {call: [a]}}]]
    - [over_limit, request, {allow: {call: [a]}}]
    - [over_limit, call, q, {n: 1}]
    - [needs_approval, call, q]
    - [approve, null, oldest]
    - [needs_approval, call, q, {n: 1}]

long-lineage:
  plan: {allow: {call: [a]}}
  script:
    - [request, {allow: {call: [b]}}]
    - [approve]
    - [times, 254, [ok, refine, {}]]
    - [too_large, refine, {}]
    - [too_large, request, {allow: {call: [c]}}]
    - [ok, call, b]
