goal: Settle one support ticket
owner: Ada Park
expires: 1h
params: {customer: text, total: number, email: text}
allow:
  call:
    refund: {customer: {param: customer}, amount: {min: 0, max: {param: total}}}
    send_email: {to: {param: email}, text: any}
ask:
  call:
    refund: {amount: {min: 150}}
steps:
  order: {call: [refund], max_total: {amount: {param: total}}}
  customer: {call: [refund], max_total: {amount: 300}, per: customer, window: 24h, shared: refunds-by-customer}
  fleet: {call: [refund], max_total: {amount: 30000}, window: 24h, shared: refunds}
tests:
  - params: &ticket {customer: c-1, total: 80, email: one@home.example}
    allow: refund
    args: {customer: c-1, amount: 80}
  - {params: *ticket, deny: refund, args: {customer: c-1, amount: 81}}
  - {params: *ticket, deny: refund, args: {customer: c-2, amount: 5}}
  - {params: *ticket, deny: send_email, args: {to: two@home.example, text: Hello}}
