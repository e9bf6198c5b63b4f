# Argument constraints. In a `grid`, every input meets every pattern.
kinds:
  plan: {allow: {call: [probe]}}
  grid:
    kind: value
    patterns:
      - any
      - {}
      - null
      - inbox
      - 10
      - true
      - [inbox, sent]
      - [1, 10.5]
      - [inbox, {min: 5}]
      - [inbox, null]
      - [inbox, {}]
      - {min: 0, max: 10}
      - {min: 10.5}
      - {max: 0, optional: true}
      - {any_of: [inbox, null], glob: "i*"}
      - {glob: "in*", regex: ".*x"}
      - {not: inbox}
      - {not: [1, 10]}
      - {not: {min: 5}}
      - {not: {not: {glob: "in*"}}}
      - {not: {each: {max: 5}}}
      - {each: {max: 5}}
      - {each: {each: 1}}
      - {each: [inbox, null]}
      - [{each: 1}, inbox]
      - [{each: {min: 7}}, {each: 1}]
      - {fields: {mode: fast}}
      - {fields: {mode: fast, "*": any}}
      - {fields: {mode: any, n: {max: 5, optional: true}}}
      - {fields: {mode: {each: fast}}}
      - {not: {fields: {mode: fast}}}
      - {fields: {mode: fast, n: 5}}
      - [inbox, 7]
      - [inbox, {max: 5, optional: true}]
      - {each: {max: 5}, not: {min: 7}}
      - [{min: 5, equals: 6}, {equals: 1, min: 5}, {glob: "x*"}]
      - {glob: "i*", regex: "a"}
      - {not: 7, each: {min: 6}}
    inputs: [null, inbox, Inbox, in, "", "10", 10, 10.5, 10.49, 0, -0.01, 1, 5, true, false, !!binary AAEC,
      [], [1], [1, 10], [6, 7], [inbox, x], [x, y], [null], [[1], [1, 1]], [[]], {}, {mode: fast}, {mode: slow},
      {mode: fast, n: 5}, {mode: fast, n: 6}, {mode: [fast]}, [{mode: slow}], [{mode: [slow]}]]

globs:
  plan: {allow: {call: [probe]}}
  grid:
    kind: value
    patterns: [{glob: "*"}, {glob: "a*"}, {glob: "*a"}, {glob: "ab*ba"}, {glob: "a**a"}, {glob: "a?a"}, {glob: "*b*"},
      {glob: "a*b*a"}, {glob: "{a,ab{a,ba}}"}, {glob: "a{,b}a"}, {glob: "{a,b}{a,b}{a,b}{a,b}"}, {glob: "a,b"}, {glob: "?,b"},
      {glob: '\*\?\{\}\,\!\\'}, {glob: 'a\b'}, {glob: "[a]{}"}, {glob: "a.?"}, {glob: ""},
      {glob: !join [["{", 16], a, ["}", 16]]}, {glob: !join [["a", 8191], "*"]}, {regex: !join [["a?", 4096]]},
      {regex: "a.a"}, {regex: "a|ab"}, {regex: "(?i)ABA"}, {regex: '\w+'}, {regex: '\pL+'}]
    inputs: ["", a, aa, aba, abba, abbab, ABA, "a\na", a/a, aéa, "a😀a", "a,b", '*?{},!\', 'a\b', "[a]{}", a.b, "aba\n"]

emails:
  plan: {allow: {call: [probe]}}
  grid:
    kind: value
    patterns: [{email: "*"}, {email: "*@corp.example"}, {email: "Ann@CORP.example"}, {email: "*@*.corp.example"},
      {email: "{ann@corp.example,bob@other.example}"}, {each: {email: "*"}}, {not: {email: "*@corp.example"}}]
    inputs:
      - Ann@Corp.Example
      - ann@corp.example
      - bob@other.example
      - a@eu.corp.example
      - a@corp.example.other.example
      - Ann <ann@corp.example>
      - "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._+'=#&$/~@abcdefghijklmnopqrstuvwxyz.ABCDEFGHIJKLMNOPQRSTUVWXYZ-0123456789"
      - a@host

# One step for each text that is no address: only then does it loosely match an address that it is not.
not-emails:
  plan:
    allow: {call: [probe]}
    steps:
      a: {call: {probe: {a: &nobody {email: nobody@corp.example}, b: *nobody, c: *nobody, d: *nobody, e: *nobody,
        f: *nobody, g: *nobody, h: *nobody, i: *nobody, j: *nobody, k: *nobody, l: *nobody}}}
  script:
    - [ok, call, probe, {a: "a%b@c", b: "a!b@c", c: "a?b@c", d: "a,b@c", e: "a;b@c", f: "a b@c", g: "a\"b@c", h: "a(b@c",
      i: "a)b@c", j: "a<b@c", k: "a>b@c", l: "a:b@c"}]
    - [ok, call, probe, {a: "a*b@c", b: "a^b@c", c: "a`b@c", d: "a{b@c", e: "a}b@c", f: "a|b@c", g: "a[b@c", h: "a]b@c",
      i: 'a\b@c', j: "a@b@c", k: "é@c", l: "a@c\n"}]
    - [ok, call, probe, {a: "a@b_c", b: "a@b..c", c: "a@b.", d: "a@.b", e: "@b", f: "a@", g: "a", h: "a@é", i: "a@[b]",
      j: "a@b+c", k: "a@b/c", l: "a\tb@c"}]

times:
  plan: {allow: {call: [probe]}}
  grid:
    kind: value
    patterns: [{min: 2027-01-31}, {max: 2027-01-31}, {min: "2027-01-31T12:00"}, {max: "2027-01-31T12:00"},
      {min: "2027-01-31T12:00+01:30"}, {max: "2027-01-31T12:00+01:30"}, {min: "2027-01-31T12:00:30.5Z"},
      {max: "2027-01-31T12:00:30.5Z"}, {min: "09:00", max: "17:00"}, {max: 2000-01-01}]
    inputs: [2027-01-30, 2027-01-31, 2027-02-01, 2027-02-30, "2027-01-31T00:00", "2027-01-31T23:59:59.999999999",
      "2027-02-01T00:00", "2027-01-31t12:00", "2027-01-31 12:00:00,000000001", "2027-01-31T10:30z",
      "2027-01-31T10:29:59 Z", "2027-01-31T12:00:30.5+00", "2027-01-31T12:00:30.49Z", "2027-01-31T12:00:30.6Z",
      "2027-01-31T09:00-0130", "2027-01-31T22:00-05:00", "2027-01-31T01:00+05:00", "2027-02-01T01:00+05:00",
      "2027-02-01T02:00Z", "2027-02-01T01:59Z", "2027-01-30T22:00Z", "2027-01-30T22:01Z", "2027-02-01T00:30",
      "2027-01-30T20:30", "2027-01-30T20:31", "2027-01-31T12:00+14:00", "2027-01-31T12:00+14:01",
      "2027-01-31T24:00", "2027-01-31T12:60", "2027-01-31T12:00:60", "2027-01-31T12:00:00.0000000001", "2027-01-31T",
      "2027-1-31", "２０２７-01-31", "09:00", "08:59:59", "17:00", "17:00:01", "12:00Z", "9:00"]

arguments:
  plan:
    tools: {log_in: {secret: password}, think: {harmless: true}, save: {write: path}}
    allow:
      write: out/**
      call:
        "{get,search}_*": any
        closed: {a: 1, b: any}
        ajar: {a: 1, "*": any}
        either: [{a: 1}, {b: 2}]
        log_in: {user: robot, password: any}
        note: {text: any}
        read_note: {text: {glob: "a*"}}
    ask: {call: {publish: {to: world}, ajar: {c: {min: 5}}}}
    deny: {call: {get_secret: any, "search_*": {q: {glob: "*password*"}}, save: {mode: force}}}
    otherwise: {ask: {call: {maybe: {a: 1}}}}
    steps: {saves: {call: [save], write: "**"}, thoughts: {call: [think]}, either: {call: {either: [{a: 1}, {b: 2}]}}}
  script:
    - [ok, call, get_page, {x: 1}]
    - [denied, call, get_secret]
    - [out_of_scope, call, Get_page]
    - [denied, call, search_web, {q: [a, my password], n: 1}]
    - [ok, call, search_web, {n: 1}]
    - [ok, call, closed, {a: 1.0}]
    - [out_of_scope, call, closed, {a: 1, c: 1}]
    - [out_of_scope, call, closed, {b: 1}]
    - [ok, call, ajar, {a: 1, c: 1}]
    - [needs_approval, call, ajar, {a: 1, c: "1"}]
    - [ok, call, either, {b: 2}]
    - [out_of_scope, call, either, {a: 1, b: 2}]
    - [ok, call, log_in, {user: robot, password: "0451"}]
    - [receipt, secret]
    - [ok, call, think, {about: it}]
    - [ok, call, note, {text: !join [[a, 1024]]}]
    - [receipt, longest-shown]
    - [ok, call, note, {text: [a, {b: !join [[a, 1025]]}]}]
    - [receipt, hidden]
    - [ok, call, read_note, {text: !join [[a, 1025]]}]
    - [needs_approval, call, publish, {to: world, text: !join [[a, 1025]]}]
    - [out_of_scope, call, publish, {to: [world]}]
    - [needs_approval, call, maybe, {a: 1, b: 2}]
    - [out_of_scope, call, maybe, {a: "1"}]
    - [ok, call, save, {path: [out/a, out/b]}]
    - [denied, call, save, {path: out/a, mode: force}]
    - [unreadable, call, save, {mode: force}]
    - [unreadable, call, get_page, [not, a, map]]
    - [unreadable, call, save, [not, a, map]]
    - [too_large, call, get_page, {n: 1.0e+500}]
    - [too_large, call, save, {path: !join [[a, 5000]], mode: force}]
