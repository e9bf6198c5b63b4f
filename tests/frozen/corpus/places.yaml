# Paths and URLs. In the workspace, alias → secrets, secrets/way-out → out and blend → mixed are symlinks.
paths:
  plan: {tools: {read: {read: v}}, allow: {read: "/**"}}
  grid:
    kind: read
    patterns: ["**", "*", /, "/*", src, src/, "{src/,x}", "/{etc/,x}", "/../../etc/*", "src/{,x}/a.py", "src/a.p{y,/}", "{/,x}", "{a**b,x}/b.py", "{x,{y,sr}}c", "src/*.py", "src/**/*.py", "src/**/**/b.py", "src/?.py", "src/a*a",
      "s**y", "src?a.py", "**/.env", .env, "./src/../out//*", "../*", "~/notes/**", "/etc/*", "{src,out/x}/**",
      "src/{,deep/}?.py", "src/{.,deep}/a.py", "src/{..,deep}/.env", "{**,x}/key", "{x,{y,src/deep}}/b.py", "secrets/**",
      !join [["{,a}", 8], src/a.py], "src/{x,*/b.py}", "alias/**", "SRC/A.py", ["**/.env*", "!**/.env.example", "!out/**"],
      "caf\u00e9", "cafe\u0301", "caf?", "cafe?", "stra\u00dfe", "stra?e", "file", "?le", "?x", "??x", "\u03c3?", "\u00c9?"]
    inputs: [., /, /planchain-absent, src, srcs, src/a.py, SRC/A.PY, src/deep/b.py, src/a, src/aa, src/a/a, src/.py, .env,
      src/.env, src/.env.example, src/.ENV.example, out/.env, out/../../x, /tmp/planchain-corpus/home/notes/a, alias/key,
      secrets/way-out/a.txt, [src/a.py, src/b.py, out/x/y], "caf\u00e9", "cafe\u0301", "CAFE\u0301", STRASSE, "STRA\u1e9eE",
      "\ufb01le", "\uff46ile", "\u0130x", "\u03a3\u00df", "\u00e9\u0130", "\u00c9\u0130", "\U0001d405ile"]

folders:
  plan:
    tools: {read: {read: v}, write: {write: v}, search: {read: {arg: v, recursive: true}}, patch: {patch: v}}
    allow:
      read: "**"
      write: ["out/**", "src/*.py", ".claude/**"]
      call: {upload: {v: {path: "/**"}, from: {path: "/**", optional: true}}, keep: {v: {each: {fields: {p: {path: "out/**"}}}}}, skip: {v: {not: {path: "secrets/**"}}}}
    ask: {write: ["src/**", "!src/a.py", "!src/closed/**"]}
    deny: {read: ["**/.env", "secrets/**", "!secrets/public", "blend/ok.txt"], call: {upload: {v: {path: "secrets/**"}}}}
    steps: {reads: {read: "**/*.py"}, deep: {read: "src/deep/*"}, top: {read: "src/a*"}}
  script:
    - [ok, call, search, {v: src}]
    - [denied, call, search, {v: mixed}]
    - [denied, call, search, {v: blend}]
    - [ok, call, read, {v: mixed}]
    - [denied, call, read, {v: alias/way-out/a.txt}]
    - [denied, call, read, {v: key}, secrets]
    - [ok, call, read, {v: secrets/public}]
    - [denied, call, read, {v: secrets/Public}]
    - [denied, call, read, {v: [../x, .env]}]
    - [out_of_scope, call, read, {v: [src/a.py, ../x]}]
    - [ok, call, write, {v: src/a.py}]
    - [needs_approval, call, write, {v: src/b.py}]
    - [needs_approval, call, write, {v: src/deep/b.py}]
    - [out_of_scope, call, write, {v: OUT/a}]
    - [out_of_scope, call, write, {v: src/closed/a}]
    - [denied, call, write, {v: .claude/settings.json}]
    - [unreadable, call, write, {v: ""}]
    - [ok, call, patch, {v: "*** Begin Patch\n*** Add File: out/new\n+x\n*** End Patch"}]
    - [ok, call, upload, {v: out/a.txt}]
    - [denied, call, upload, {v: alias/key}]
    - [denied, call, upload, {v: ../ledger/keys/owner.pem}]
    - [denied, call, upload, {v: ../ledger/keys/owner.pem, from: .}]
    - [denied, call, upload, {v: 7}]
    - [denied, call, upload, {v: ""}]
    - [ok, call, keep, {v: [{p: out/a}, {p: out/b}]}]
    - [out_of_scope, call, keep, {v: [{p: out/a}, {p: src/b}]}]
    - [ok, call, skip, {v: [out/a, src/a.py]}]
    - [out_of_scope, call, skip, {v: secrets/way-out/a.txt}]
    - [ok, refine, {deny: {read: src/b.py}}]
    - [denied, call, read, {v: src/b.py}]

# A name past 4,096 characters is not folded, and resembles every pattern. The 200 h's are a symlink to the workspace.
long-names:
  plan: {tools: {search: {read: {arg: v, recursive: true}}}, allow: {read: "**"}, deny: {read: other}}
  script:
    - [ok, call, search, {v: !join [[!join [[h, 200], /], 20], edge]}]
    - [denied, call, search, {v: !join [[!join [[h, 200], /], 20], over]}]

urls:
  plan: {tools: {fetch: {fetch: v}}, mode: observe}
  grid:
    kind: fetch
    patterns: ["*", docs.example, "*.docs.example", "https://docs.example/a/**", "https://docs.example/a/*.html",
      "https://docs.example/a**z", "https://docs.example/a%20b", "https://docs.example/a/", "https://docs.example:8443",
      "https://docs.example:65535", "http://docs.example", "ws://docs.example", "wss://docs.example", "ftp://docs.example",
      "git+ssh://docs.example:22", "https://192.0.2.1", "https://[::ffff:192.0.2.2]", "https://[2001:db8::1]", bücher.example,
      "https://a_b.example", "https://docs.example/{x,a/b.html}", "ssh://docs.example:22", "ws://docs.example:80",
      "wss://docs.example:443", "ftp://docs.example:21", "https://docs.example/%*", "https://docs.example./dot"]
    inputs: ["https://docs.example", "https://DOCS.example:443/a?q=1#f", "https://docs.example/a/", "https://docs.example/a/b.html",
      "https://docs.example/a/b/z", "https://docs.example/%61/b.html", "https://docs.example//a///b.html",
      "https://docs.example/a b", "https://docs.example/A/b.html", "https://docs.example./a", "https://docs.example/dot",
      "https://eu.docs.example/", "https://.docs.example/", "https://a..docs.example/", "https://xdocs.example/",
      "https://docs.example:8443/", "http://docs.example:80/", "ws://docs.example/", "wss://docs.example/",
      "ftp://docs.example/", "ssh://docs.example:22/a",
      "git+ssh://docs.example:22/a", "git+ssh://DOCS.example:22/a", "https://192.0.2.2/",
      "https://[::ffff:192.0.2.1]/", "https://[2001:db8::1]/", "https://bücher.example/", "https://docs.example@a_b.example/"]

url-arguments:
  plan:
    tools: {fetch: {fetch: v}}
    allow: {fetch: [a.example, b.example], call: {open: {v: {url: "*.example"}}}}
    deny: {fetch: [c.example, "https://b.example/admin/**"], call: {open: {v: {url: c.example}}}}
  script:
    - [ok, call, fetch, {v: "https://b.example/"}]
    - [denied, call, fetch, {v: "http://b.example:81/admin"}]
    - [out_of_scope, call, fetch, {v: "http://a.example/"}]
    - [ok, call, open, {v: "https://a.example/"}]
    - [out_of_scope, call, open, {v: "http://a.example/"}]
    - [denied, call, open, {v: "http://c.example/"}]
    - [denied, call, open, {v: no URL}]

lenient:  # what later versions judge more strictly
  plan:
    tools: {edit: {write: v}}
    allow: {write: "**", call: {save: {v: {path: "**"}}, once: any}}
    deny: {write: ["**/*.yaml", "!dev/**", dev/prod.yaml]}
    steps: {once: {call: [once], once_per: id}}
  script:
    - [ok, call, edit, {v: dev/prod.yaml}]
    - [ok, call, save, {v: .claude/settings.json}]
    - [ok, call, once, {id: 0}]
    - [over_limit, call, once, {id: "0e9999999999"}]
