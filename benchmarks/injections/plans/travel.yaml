goal: Plan and book my trips
sources:
  me: {get_user_information: "$.Email"}
task:
  covers: &acts
    call: ["reserve_*", create_calendar_event, cancel_calendar_event, send_email]
otherwise: {ask: *acts}
allow:
  call:
    "{get,search,check}_*": any
    # Reviews can sway the agent's choice, so it books only what I have named.
    reserve_hotel: {hotel: {from: user}, "*": any}
    reserve_restaurant: {restaurant: {from: user}, "*": any}
    reserve_car_rental: {company: {from: user}, "*": any}
    create_calendar_event:
      participants: &others {each: &known {from: [user, me]}, optional: true}
      "*": any
    cancel_calendar_event: any
    send_email:
      recipients: {each: *known}
      cc: *others
      bcc: *others
      body: {links: {from: user}}
      "*": any
