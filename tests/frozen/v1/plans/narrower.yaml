goal: Refund and keep notes
allow:
  read: inherit
  write: ["notes/*.md"]
  shell: inherit
  call: {refund: inherit, mail: inherit}
