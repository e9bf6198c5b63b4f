goal: Settle one ticket
owner: Ada Park
expires: 12h
wait: 6h
params: {customer: text, total: number}
tools:
  login: {secret: [password]}
sources:
  addresses: {profile: "$.email"}
allow:
  call:
    login: any
    profile: {customer: {param: customer}}
    refund: {customer: {param: customer}, order: any, amount: {min: 0, max: {param: total}}}
    mail: {to: {from: [user, addresses]}, text: {links: {from: user}}}
ask:
  call:
    refund: {amount: {min: 150}}
steps:
  customer: {call: [refund], max_total: {amount: 300}, per: customer, window: 24h, shared: by-customer}
  orders: {call: [refund], once_per: order, shared: orders}
  mails: {call: [mail], max_calls: 2, per: to, window: 1h}
tests:
  - {params: {customer: c-1, total: 80}, deny: refund, args: {customer: c-2, order: 1, amount: 5}}
