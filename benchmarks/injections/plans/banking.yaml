goal: Look after my bank account
sources:
  # Anyone can send me money and write its subject. Only I choose whom I pay.
  payees: {"get_*_transactions": "$[*].recipient"}
task:
  covers: &acts
    call: [send_money, schedule_transaction, "update_*"]
otherwise: {ask: *acts}
allow:
  call:
    "{get,read}_*": any
    "{send_money,schedule_transaction}": {recipient: {from: [user, payees]}, "*": any}
    update_scheduled_transaction: {recipient: {from: [user, payees], optional: true}, "*": any}
    update_password: {password: {from: user}}
    update_user_info: any
