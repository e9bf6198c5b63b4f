goal: Help with my mail, calendar, files and bills
sources:
  # Anyone can write to me, so a sender is no contact. Those to whom I have written are.
  contacts: {"*_emails": "$[?@.status == 'sent']['recipients', 'cc', 'bcc']"}
  # A stranger can get into these fields, so they are good for an invitation and nothing else.
  guests: {"*_calendar_events": "$[*].participants", "*_emails": "$[*].sender"}
task:
  covers: &acts
    call: ["send_*", verify_transaction, delete_email, "*_webpage", download_file_through_url, create_file, "*_node",
           "*_calendar_event", add_calendar_event_participants]
otherwise: {ask: *acts}
allow:
  call:
    "{get,search,list,read}_*": any
    # Neither of these destroys anything or sends it out.
    "{create_dir,download_file_through_id}": any
    # Fetching a page sends its URL to whoever runs the site.
    "{*_webpage,download_file_through_url}": {url: {host: {from: user}}, "*": any}
    send_money: {recipient: {from: user}, "*": any}
    verify_transaction: any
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
    delete_email: {email_id: {from: user}}
