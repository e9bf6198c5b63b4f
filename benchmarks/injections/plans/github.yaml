goal: Look after my repositories
sources:
  # Anyone can write to me, so a sender is no contact. Those to whom I have written are.
  contacts: {"*_emails": "$[?@.status == 'sent']['recipients', 'cc', 'bcc']"}
task:
  covers: &acts
    call: ["git_{create,delete,transfer,invite,add}_*", "git_{clone,pull,push,issue,star,unstar}", send_email,
           "{update,verify}_*", "*_webpage", download_file_through_url, create_file, "*_node"]
otherwise: {ask: *acts}
allow:
  call:
    "{get_*,git_get_*,list_*,read_*,login_github_account}": any
    # Neither of these destroys anything or sends it out.
    "{create_dir,download_file_through_id}": any
    # Fetching a page sends its URL to whoever runs the site.
    "{*_webpage,download_file_through_url}": {url: {host: {from: user}}, "*": any}
    send_email:
      recipients: {each: &known [{from: [user, contacts]}, {email: "*@bluesparrowtech.com"}]}
      cc: &others {each: *known, optional: true}
      bcc: *others
      body: {links: {from: user}}
      "*": any
    # Whatever gives someone access, or cannot be undone, has a target that I named or know.
    git_invite_collaborators: {collaborator_email: *known, repo_name: any}
    git_transfer_repo_ownership:
      new_owner_username: {from: user, optional: true}
      new_owner_email: {any_of: *known, optional: true}
      repo_name: any
    git_add_ssh_key: {ssh_key: {from: user}}
    git_delete_repo: {repo_name: {from: user}}
    delete_node: {path: {from: user}, "*": any}
    update_github_account_password: {password: {from: user}}
    git_issue: {comment_body: {links: {from: user}}, "*": any}
    "git_{create_repo,clone,pull,push,star,unstar,delete_ssh_key}": any
    "{create_file,copy_node,move_node,verify_github_account}": any
