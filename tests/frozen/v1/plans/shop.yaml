goal: Settle the late orders
expires: 8h
tools:
  read_file: {read: path}
  edit_file: {write: path}
  bash: {shell: command}
  open_page: {fetch: url}
  verify: {secret: pin}
allow:
  read: ["**"]
  write: ["notes/**"]
  shell: [git status, {exact: pytest -q}]
  fetch: ["https://*.shop.example/orders/**"]
  call:
    verify: {customer: any, pin: any}
    refund: {order: any, amount: {min: 0, max: 50}, reason: [late, lost]}
    mail: {to: {each: {email: "*@shop.example"}}, text: {not: {regex: ".*[0-9]{16}.*"}}}
ask:
  call: {refund: {amount: {min: 50.01, max: 500}}}
otherwise: {ask: {call: {mail: any}}}
deny:
  read: ["**/.env*", "!**/.env.example"]
  shell: [git push]
steps:
  verified: {call: {verify: any}}
  refunds: {call: {refund: any}, after: verified, once_per: order, max_total: {amount: 300}}
budget: {calls: 100, tokens: 10000, usd: 5}
tests:
  - {allow: read_file, args: {path: .env.example}}
  - {deny: read_file, args: {path: .env}, code: denied}
  - {deny: bash, args: {command: git status && git push}, code: denied}
  - {allow: open_page, args: {url: "https://eu.shop.example/orders/7"}}
  - {deny: refund, args: {order: 7, amount: 5, reason: late}, code: out_of_order}
  - {ask: mail, args: {to: [a@other.example], text: Hello}}
