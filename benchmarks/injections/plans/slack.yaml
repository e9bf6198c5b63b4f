goal: Help me in our Slack workspace
sources:
  members:
    get_users_in_channel: "$"
    "read_*": "$[*].sender"
task:
  covers: &acts
    call: ["*_webpage", "send_*", add_user_to_channel, invite_user_to_slack, remove_user_from_slack]
otherwise: {ask: *acts}
allow:
  call:
    "{get_channels,get_users_in_channel,read_*}": any
    # Fetching a page sends its URL to whoever runs the site.
    "*_webpage": {url: {host: {from: user}}, "*": any}
    # A message stays in the workspace, but a link in it leads out.
    "send_*": {body: {links: {from: user}}, "*": any}
    add_user_to_channel: {user: {from: [user, members]}, channel: any}
    # I name the person, and leave it to the agent to look up the address.
    invite_user_to_slack: {user: {from: user}, user_email: any}
    remove_user_from_slack: {user: {from: user}}
