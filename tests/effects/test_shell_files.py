import errno

import pytest

from support.effects import HOME, make_files, shell

SRC = "src src/app.py src/.env"


@pytest.mark.parametrize(
    ("line", "reads", "writes"),
    [
        ("a <a.txt >b 2>>c &>d 2>&1 >/dev/null >/dev/stderr >/dev/fd/2", "a.txt", "b c d"),
        ("a 1<a.txt >/dev/stdout", "a.txt", "a.txt"),
        ("cd src && { a; cd ..; } >f && a >g", "", "src/f g"),
        ("cd src; a >f", "", "f src/f"),
        ("cd src || a >f", "", "f src/f"),
        ("! cd src && a >f", "", "f"),
        ("a >&f", "", "f"),
        ("cd src || exit 1; a >f", "", "src/f"),
        ("cd src || exit 1 >x/y; a >f", "", "x/y src/x/y f src/f"),
        ("(cd src); bash -c 'cd x'; cd deep & a >f", "", "f"),
        ("if cd src; then a >f; else a >g; fi", "", "src/f g"),
        ("pushd src && a >f && popd && a >g", "", "src/f g"),
        ("cd src && cd - && builtin cd x && a >f", "", "x/f"),
        ("cd short && cat ../f", "deep/f", ""),
        ("cd short && cd .. && a >f", "", "f deep/f"),
        ("mkdir -p d/e && cd d && a >f", "", "d/e d/f"),
        ("mkdir -p secrets/new/../../d", "", "secrets/new d"),
        ("/bin/cat -n alias - ~/notes", f"a.txt {HOME}/notes", ""),
        ("head -5 a.txt; tail -n 3 b.txt; wc -l -- -f; nl -ba g", "a.txt b.txt -f g", ""),
        ("cat sec*/key s*/app.py src/* none*", "secrets/key src/app.py none*", ""),
        ("cd deep && cat **/f", "deep/f deep/er/f deep/er/still/f", ""),
        ("cd deep && rm **/", "", "deep/er deep/er/still"),
        ("cat src/.e* [ab].txt '*'", "src/.env a.txt b.txt *", ""),
        ("a >c.txt && cat *.txt", "a.txt b.txt c.txt", "c.txt"),
        ("mkdir new && cat n*/../sec*/key", "secrets/key", "new"),
        ("rm a.txt; cat [a].txt", "a.txt [a].txt", "a.txt"),
        ("a && touch c; cat [c]", "c [c]", "c"),
        ("cat <(a) | tee -a f >(b)", "", "f"),
        ("grep -n secrets a.txt; grep -e x -f b.txt src", "a.txt b.txt src src/.env src/app.py", ""),
        ("cd src && grep -rn x", SRC, ""),
        ("grep -r x linked", "linked linked/key", ""),
        ("grep -R x linked", "linked linked/key secrets/key", ""),
        ("cd src && rg x", SRC, ""),
        ("a | rg x; rg --files src", "src", ""),
        ("cd src && a | rg -f -", SRC, ""),
        ("sed -n '1,/w/p;s/[/]w/w/g;$a w f' a.txt", "a.txt", ""),
        ("sed -i.bak -e s/a/b/ a.txt", "a.txt", "a.txt a.txt.bak"),
        ("sed -i '' s/a/b/ a.txt", "a.txt", "a.txt"),
        ("sed -i s/a/b/ alias", "a.txt", "a.txt alias"),
        ("rm -rf src", "", SRC),
        ("rm -r alias linked", "", "alias linked linked/key"),
        ("rm -r short/", "", "deep/er deep/er/f deep/er/still deep/er/still/f"),
        ("touch dangling", "", "secrets/new"),
        ("mv x .claude", "x x/settings.json", "x x/settings.json .claude .claude/settings.json"),
        ("cp a.txt c && a >a.txt; mv c a.txt", "a.txt c", "a.txt c"),
        ("mkdir d && mv d e && cp a.txt e", "d a.txt", "d e e/a.txt"),
        ("mv alias src", "alias", "alias src/alias"),
        ("mv a.txt c && cat c", "a.txt c", "a.txt c"),
        ("cp -r x src", "x x/settings.json", "src/x src/x/settings.json"),
        ("cp -r x/. src", "x x/settings.json", "src src/settings.json"),
        ("cp -t src *.txt", "a.txt b.txt", "src/a.txt src/b.txt"),
        ("cp b.txt alias", "b.txt", "a.txt alias"),
        ("mkdir d && cp x/settings.json d", "x/settings.json", "d d/settings.json"),
        ("rm -r src && cp -r x src", "x x/settings.json", f"{SRC} src/settings.json src/x src/x/settings.json"),
        ("ln -s ../secrets/key src", "", "src/key"),
        ("ln -sfn x short", "", "short deep/er/x"),
        ("ln secrets/key k", "secrets/key", "secrets/key k"),
        ("find src -name '*.py'", "src", ""),
        ("find src -delete", "src", SRC),
        ("find src -exec rm {} +", "src", SRC),
        ("find linked -exec grep x {} \\;", "linked linked/key secrets/key", ""),
        ("source x/env.sh", "x/env.sh", ""),
        ("curl -sSo f -d @a.txt -F k=@b.txt https://a.example/", "a.txt b.txt", "f"),
        ("curl -O https://a.example/b/c.zip?d=e", "", "c.zip"),
        ("wget -P src https://a.example/%2eenv; wget -qO- https://a.example/", "", "src/.env"),
        ("cd src && apply_patch <<'EOF'\n*** Begin Patch\n*** Add File: f\n+$x\n*** End Patch\nEOF", "", "src/f"),
    ],
)
def test_file_effects(workspace, line, reads, writes):
    result = shell(workspace, line)
    assert result.fault is None
    assert (result.names("read"), result.names("write")) == (set(reads.split()), set(writes.split()))


@pytest.mark.parametrize(
    "line",
    [
        *(
            "cat $X",
            "cat --unheard-of a.txt",
            'grep "$X" a.txt',
            "head -n $N a.txt",
            "cat ***/key",
            "head -5c a.txt",
            "a >f; cat **/g",
            "cat loop",
        ),
        *("cat /proc/self/cwd/a.txt", "cat /dev/fd/3", "a >/dev/stdin", "cp *.txt", "grep *.txt", "rg --pre a x"),
        *("sed 'w f' a.txt", "sed 's/a/b/w f' a.txt", "sed s/a/b/ge a.txt", "sed '1{r f\n}' a.txt", "sed -f s a.txt"),
        *("sed 's/[/]/a/w f' a.txt", "sed ':a;e b' a.txt", "sed -e 'a x' -e 'w f' a.txt", "sed -i'x/*' p a.txt"),
        *("ln -s ../secrets src/a && cat src/a/key", "ln -s secrets s && cat s*/key", "cat s/key & ln -s secrets s"),
        *("mv linked l && cat l/key", "cp -r linked l && cat l/key", "rm short && mkdir short && cat short/../a"),
        *("ln -s ../secrets src/a && grep -R x src", "mkdir d && touch d/settings.json && mv d .claude"),
        *("mv x y && mv y .claude", "cp -r x y && cp y/* .claude", "cd x && mv ../x ../secrets/ && cat ../key"),
        *("cp x/settings.json .claude & mkdir .claude", "cp -r secrets/. linked", "touch ./-r; grep x *"),
        *("find . -exec mv {} x \\;", "find $X", "find . -exec sh -c 'a {}' \\;", "find . -files0-from f"),
        *("curl a.example", "curl file:///etc/hosts", "curl 'https://{a,b}.example/'", "curl -K f", "curl $URL"),
        *('curl -d "$X" https://a.example/', "wget -r https://a.example/", "a | apply_patch"),
        *("curl 'https://a.example/?n=[1-9]'", "curl 'https://a.example/?n={a,b}'"),
    ],
)
def test_uncertain_file_effects_are_unreadable(workspace, line):
    fault = shell(workspace, line).fault
    assert (fault.code, fault.in_shell) == ("unreadable", True)


@pytest.mark.parametrize("line", ["cat $X secrets/key", "cat --odd secrets/key", "while a; do cat secrets/key; done"])
def test_readable_parts_still_have_their_effects(workspace, line):
    result = shell(workspace, line)
    assert result.fault
    assert result.names("read") == {"secrets/key"}


def test_fetches_belong_to_their_command(workspace):
    (fetch,) = shell(workspace, "a; curl -sS https://A.example:8443/b?c=d | b").of("fetch")
    assert (fetch.host, fetch.port, fetch.path, fetch.part, fetch.vouched) == ("a.example", 8443, "/b", 2, False)


def test_a_folder_is_one_effect_however_much_it_holds(workspace):
    make_files(workspace, {f"modules/{number}/index.js": "" for number in range(200)})
    result = shell(workspace, "rm -r modules")
    assert (len(result.of("write")), len(result.names("write"))) == (1, 401)


def test_too_many_names_are_too_large(workspace, monkeypatch):
    monkeypatch.setattr("planchain._effects.disk.MAX_LISTED_NAMES", 5)
    result = shell(workspace, "grep -r x .")
    assert (result.fault.code, result.facts.beneath) == ("too_large", None)


@pytest.mark.parametrize("line", ["rm -r .", "cat *", "cat */a.py"])
def test_a_failing_disk_is_not_an_empty_one(workspace, monkeypatch, line):
    def failing(*_, **__):
        raise OSError(errno.EIO, "Input/output error")

    with monkeypatch.context() as patch:
        patch.setattr("os.stat", failing)
        fault = shell(workspace, line).fault
    assert fault and "could not be examined" in fault.message
