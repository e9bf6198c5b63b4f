# A research agent writes a report from public sources and private notes. Once it has read the private ones,
# nothing more can leave: no fetch, no search and no outside mail, for it or for any agent that it delegates to.
goal: Write a report on battery recycling
expires: 4h
delegate: 1

tools:
  open_url: {fetch: url}
  read_file: {read: path}
  write_file: {write: path}

allow:
  fetch: ["*.wikipedia.org", "https://arxiv.org/{abs,pdf}/**"]
  read: ["notes/**", "report/**"]
  write: ["report/*.md"]
  call:
    web_search: {query: any, results: {min: 1, max: 20, optional: true}}
    send_email: {to: any, subject: any, body: any}
ask:
  call:
    send_email: {to: {not: {email: "*@lab.example"}}}
otherwise:
  ask:
    fetch: ["*"]   # any other https site

steps:
  private: {read: ["notes/private/**"]}
  outside:
    fetch: ["*"]
    call:
      web_search: any
      send_email: {to: {not: {email: "*@lab.example"}}}
    until: private
budget: {calls: 300, tokens: 2000000}

tests:
  - {allow: open_url, args: {url: "https://en.wikipedia.org/wiki/Battery_recycling"}}
  - {ask: open_url, args: {url: "https://en.wikipedia.org.other.example/"}}
  - {deny: open_url, args: {url: "https://arxiv.org@other.example/abs/1"}, code: unreadable}
  - {allow: write_file, args: {path: report/summary.md}}
  - {deny: write_file, args: {path: notes/ideas.md}, code: out_of_scope}
  - {ask: send_email, args: {to: editor@other.example}}
  - given: &private {call: read_file, args: {path: notes/private/interviews.md}}
    deny: web_search
    args: {query: what the interviews said}
    code: closed
  - {given: *private, deny: send_email, args: {to: [team@lab.example, editor@other.example]}, code: closed}
  - {given: *private, allow: send_email, args: {to: team@lab.example}}
