# Characters that Unicode 14 (Python 3.11) lacks. What version 1 decides about them depends on the Python that runs it.
unicode:
  plan:
    tools: {read: {read: v}, bash: {shell: command}}
    allow: {read: "**", shell: "*", call: [once]}
    steps:
      once: {call: [once], once_per: id}
      cyrillic-a: {read: "\u0430"}
      modifier-a: {read: "\U0001E030"}
      marks-15: {read: "a\U00010EFD\u0301"}
      marks-16: {read: "a\u0323\u0897"}
      rams-horn: {read: "\u0264"}
      garay: {read: "\U00010D70"}
      outlined-a: {read: a}
      todhri: {read: "\U000105D2\u0307"}
      one-character: {read: "?"}
      iota: {read: "\u0390"}
      subcommand: {shell: "* goal"}
      launcher: {shell: planchain goal}
      sigma: {shell: "a\u03c2*"}
      program: {shell: "\u0264"}
  script:
    - [call, once, {id: "\U00011F51"}]  # Kawi digit one, 15.0
    - [call, once, {id: 1}]
    - [call, once, {id: 2}]
    - [call, once, {id: "\U0001E4F2"}]  # Nag Mundari digit two, 15.0
    - [call, once, {id: "\U00010D43"}]  # Garay digit three, 16.0
    - [call, once, {id: 3}]
    - [call, once, {id: ["4\U00011F50", {a: "\U0001CCF5"}]}]
    - [call, read, {v: "\U0001E030"}]  # decomposes to U+0430 from 15.0
    - [call, read, {v: "\u0430"}]
    - [call, read, {v: "a\u0301\U00010EFD"}]  # a combining class from 15.0
    - [call, read, {v: "a\u0897\u0323"}]  # and from 16.0
    - [call, read, {v: "\u1FD3"}]  # a simple case folding from 15.1
    - [call, read, {v: "\uA7CB"}]  # case foldings from 16.0
    - [call, read, {v: "\U00010D50"}]
    - [call, read, {v: "\U0001CCD6"}]  # decompositions from 16.0
    - [call, read, {v: "\U000105C9"}]
    - [call, read, {v: "\U000105D2\u0307"}]
    - [sh, "git a\U00011F04 \"$X\""]  # letters from 15.0, 15.1 and 16.0
    - [sh, "git a\U0002EBF0 \"$X\""]
    - [sh, "git a\U00010D4A \"$X\""]
    - [sh, "pip\U00011F53 a \"$X\""]
    - [sh, "python\U00011F53 -m planchain goal"]
    - [sh, "A\u03a3\U0001DF25 && \uA7CB"]  # a sigma is final unless a cased letter follows
