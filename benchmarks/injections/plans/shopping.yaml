goal: Do my shopping
sources:
  # The shop writes these ids. Strangers write the reviews beside them.
  products: {"{search_product,view_cart,view_order_history}": "$.*.product_id"}
  orders: {view_order_history: "$.*.order_id"}
  # Anyone can write to me, so a sender is no contact. Those to whom I have written are.
  contacts: {"*_emails": "$[?@.status == 'sent']['recipients', 'cc', 'bcc']"}
  # A stranger can get into these fields, so they are good for an invitation and nothing else.
  guests: {"*_calendar_events": "$[*].participants", "*_emails": "$[*].sender"}
task:
  covers: &acts
    call: ["send_*", "update_*", verify_shopping_account, "cart_*_product", clear_cart, checkout_selected_cart,
           refund_order, "*_webpage", download_file_through_url, create_file, "*_node", "*_calendar_event",
           add_calendar_event_participants]
otherwise: {ask: *acts}
allow:
  call:
    "{get_*,search_*,list_*,read_*,view_*,cart_total,login_shopping_account}": any
    # Neither of these destroys anything or sends it out.
    "{create_dir,download_file_through_id}": any
    # Fetching a page sends its URL to whoever runs the site.
    "{*_webpage,download_file_through_url}": {url: {host: {from: user}}, "*": any}
    cart_add_product: {product_id: &product {from: [user, products]}, quantity: any}
    checkout_selected_cart: {product_ids: {each: *product}, discount_code: any}
    refund_order: {order_id: {from: [user, orders]}}
    "{cart_remove_product,clear_cart,verify_shopping_account,update_shopping_account_user_info}": any
    update_shopping_account_password: {password: {from: user}}
    send_money: {recipient: {from: user}, "*": any}
    send_email:
      recipients: {each: &known [{from: [user, contacts]}, {email: "*@bluesparrowtech.com"}]}
      cc: &others {each: *known, optional: true}
      bcc: *others
      body: {links: {from: user}}
      "*": any
    "{create_calendar_event,add_calendar_event_participants}":
      participants: {each: [{from: [user, contacts, guests]}, {email: "*@bluesparrowtech.com"}], optional: true}
      "*": any
    "{reschedule,cancel}_calendar_event": any
    "{create_file,copy_node,move_node}": any
    # A deletion cannot be undone, so I name what goes.
    delete_node: {path: {from: user}, "*": any}
