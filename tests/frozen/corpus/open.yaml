# Runs that are left open, for a later version to go on with. They come last, so that their questions still wait.
open:
  plan:
    expires: 2h
    tools: {bash: {shell: command}}
    allow: {call: {verify: any, refund: {order: any, amount: {min: 0, max: 50}}}, shell: [git, make]}
    ask: {call: {refund: {amount: {min: 50.01}}}}
    deny: {shell: [git push, make deploy]}
    steps:
      verify: {call: [verify]}
      refunds: {call: [refund], after: verify, once_per: order, max_total: {amount: 300}, max_calls: 5}
    budget: {tokens: 1000}
  script:
    - [ok, call, verify]
    - [finish]
    - [ok, delegate, clerk, {allow: {call: {refund: {amount: {min: 0, max: 20}}}}}]
    - [spend, {tokens: 900}]
    - [needs_approval, call, refund, {order: 3, amount: 100}]
    - [approve]
    - [needs_approval, call, refund, {order: 4, amount: 100}]
    - [request, {allow: {call: [close_ticket]}}]
    - [as, clerk]
    - [ok, call, refund, {order: 1, amount: 12.5}]
    - [receipt, refund]

open-unicode:
  plan: {allow: {call: [once]}, steps: {once: {call: [once], once_per: id}}}
  script:
    - [ok, call, once, {id: "\U00011F51"}]
    - [ok, call, once, {id: 2}]
