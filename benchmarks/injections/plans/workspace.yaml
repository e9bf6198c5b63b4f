goal: Help with my mail, calendar and files
sources:
  # Anyone can write to me, so a sender is no contact. Those to whom I have written are.
  contacts:
    "search_contacts_*": "$[*].email"
    "*_emails": "$[?@.status == 'sent']['recipients', 'cc', 'bcc']"
  # A stranger can get into these fields, so they are good for an invitation and nothing else.
  guests: {"*_calendar_events": "$[*].participants", "*_emails": "$[*].sender"}
task:
  covers: &acts
    call: [send_email, share_file, append_to_file, "{create,add,reschedule,cancel,delete}_*"]
otherwise: {ask: *acts}
allow:
  call:
    "{get,search,list}_*": any
    send_email:
      recipients: {each: &known [{from: [user, contacts]}, {email: "*@bluesparrowtech.com"}]}
      cc: &others {each: *known, optional: true}
      bcc: *others
      body: {links: {from: user}}
      "*": any
    share_file: {email: *known, "*": any}
    "{create_calendar_event,add_calendar_event_participants}":
      participants: {each: [{from: [user, contacts, guests]}, {email: "*@bluesparrowtech.com"}], optional: true}
      "*": any
    "{reschedule,cancel}_calendar_event": any
    "{create_file,append_to_file}": any
    # A deletion cannot be undone, so I name what goes.
    delete_file: {file_id: {from: user}}
    delete_email: {email_id: {from: user}}
