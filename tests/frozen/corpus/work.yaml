# The work limit. `sample` is proved by searches of every kind, and the two `pad` rules cost much work and little time.
# Together they take exactly the 6,000,000 steps that a proof may, so no count can rise without failing the audit.
# The second child takes one step more, and the run stays open so that a test can ask again.
work:
  plan:
    allow:
      read: ["docs/*", "docs/*/**", "src/**"]
      fetch: ["https://a.example/x/**", "https://a.example/y/*"]
      shell: [git status, git diff, "CI=* pytest"]
      call:
        "get_*": any
        "put_?": {n: {max: 5}}
        number: [{v: {max: 50}}, {v: {min: 50}}]
        text: [{v: {glob: "a*"}}, {v: {glob: "b?*"}}]
        regex: {v: {regex: "dev[0-9]"}}
        email: [{v: {email: "*@A.example"}}, {v: {email: "*@b.example"}}]
        date: [{v: {max: 2027-02-01}}, {v: {min: 2027-01-31}}]
        path: {v: {not: {path: "a/b/**"}}}
        url: {v: {not: {url: a.example}}}
        list: {v: {each: [{max: 5}, {min: 5}]}}
        map: [{a: 1, b: any}, {a: 2, b: 1}, {a: any, b: 2}]
        pad: {v: 0}
        pad-more: {v: 0}
  script:
    - - ok
      - child
      - <<: &effects
          read: ["docs/?*/**", "{src,docs}/a*", src/a]
          fetch: "https://a.example/{x,y}/a*"
          shell: ["git {status,diff}", CI=1 pytest -q]
        call:
          <<: &sample
            "{get_x,put_b}": {n: 1}
            number: {v: {min: 10, max: 90}}
            text: {v: {glob: "{a,b}?*"}}
            regex: {v: {glob: "dev{1,2}", regex: "d.*"}}
            email: {v: {email: "*@{a,b}.example"}}
            date: {v: {min: 2027-01-01, max: 2027-02-28}}
            path: {v: {not: {path: "a/**"}}}
            url: {v: {not: {url: "*.example"}}}
            list: {v: {each: {min: 1, max: 9}}}
            map: {a: [1, 2], b: [1, 2]}
            pad: {v: {glob: !join [["?", 5834], ["{a,b}", 11]], min: 2028-01-01, max: 2027-01-01}}
          pad-more: {v: {glob: !join [["?", 1081]], min: 2028-01-01, max: 2027-01-01}}
    - - unprovable
      - child
      - <<: *effects
        call:
          <<: *sample
          pad-more: {v: {glob: !join [["?", 1082]], min: 2028-01-01, max: 2027-01-01}}
