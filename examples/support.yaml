# A support agent settles complaints about late orders. Its tools are judged by name and arguments.
goal: Settle this week's complaints about late orders
expires: 8h

tools:
  verify_customer: {secret: pin}

allow:
  call:
    "{get,search}_*": any
    verify_customer: {customer: any, pin: any}
    refund: {order: any, amount: {min: 0, max: 50}, reason: [late, damaged, lost]}
    reply: {ticket: any, text: any}
    send_email: {to: {each: {email: "*@shop.example"}}, subject: any, body: any}
ask:
  call:
    refund: {amount: {min: 50.01, max: 500}}
otherwise:
  ask:
    call: {send_email: any}   # mail to anyone else
deny:
  call:
    reply: {text: {regex: ".*[0-9]{13,19}.*"}}   # looks like a card number

steps:
  verify: {call: {verify_customer: any}}
  refunds: {call: {refund: any}, after: verify, once_per: order, max_total: {amount: 1000}}
budget: {calls: 2000, usd: 20}

tests:
  - {allow: get_order, args: {order: 7}}
  - {deny: delete_order, args: {order: 7}, code: out_of_scope}
  - {deny: refund, args: {order: 7, amount: 20, reason: late}, code: out_of_order}
  - given: &verified {call: verify_customer, args: {customer: 12, pin: "0451"}}
    allow: refund
    args: {order: 7, amount: 49.99, reason: late}
  - {given: *verified, ask: refund, args: {order: 7, amount: 120, reason: lost}}
  - {given: *verified, deny: refund, args: {order: 7, amount: 501, reason: lost}, code: out_of_scope}
  - name: one refund for each order
    given: [*verified, {call: refund, args: {order: 7, amount: 5, reason: late}}]
    deny: refund
    args: {order: "7", amount: 5, reason: late}
    code: over_limit
  - {allow: send_email, args: {to: [billing@shop.example], subject: Order 7, body: Refunded}}
  - {ask: send_email, args: {to: [billing@shop.example, someone@other.example], subject: Order 7}}
  - {deny: reply, args: {ticket: 3, text: "Your card 4111111111111111 was refunded"}, code: denied}
