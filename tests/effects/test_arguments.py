import json
import os

import pytest

from planchain._effects import Disk, LiveDisk, read_call, read_url
from planchain_schemas import Malformed
from planchain_schemas.details import Call, Facts
from planchain_schemas.scope import Argument, Contract
from support.effects import Result, shell

WRITE = Argument(name="path", role="write")


@pytest.mark.parametrize(
    ("path", "real"),
    [
        ("./src//new/../é x.py", {"src/é x.py"}),
        ("short/new/file", {"deep/er/new/file"}),
        ("dangling", {"secrets/new"}),
        ("missing/../alias", {"a.txt"}),
        ("short/../f", {"deep/f", "f"}),  # the kernel's reading, and that of a tool that normalises first
        ("//etc/../../nowhere", {"/nowhere"}),
        (["a.txt", "b.txt"], {"a.txt", "b.txt"}),
    ],
)
def test_paths_are_resolved(workspace, path, real):
    result = Result(workspace, {"path": path}, WRITE)
    assert (result.fault, result.names("write")) == (None, real)


def test_every_name_on_the_way_is_kept_for_deny_rules(workspace):
    (workspace / "first").symlink_to("linked")
    (effect,) = Result(workspace, {"path": "first/key"}, WRITE).effects
    assert effect.written == (f"{workspace}/first/key", f"{workspace}/linked/key")


@pytest.mark.parametrize("path", ["", "a\0b", 7, [], ["a", None], [["a"]], "~/a", "loop/a", "/proc/self/cwd/a"])
def test_bad_paths_are_unreadable(workspace, path):
    fault = Result(workspace, {"path": path}, WRITE).fault
    assert (fault.code, fault.in_shell) == ("unreadable", False)


def test_a_shell_fault_does_not_hide_another(workspace):
    result = Result(workspace, {"command": "$X"}, Argument(name="command", role="shell"), WRITE)
    assert not result.fault.in_shell


def test_absent_arguments(workspace):
    assert Result(workspace, {}, WRITE).fault.code == "unreadable"
    assert Result(workspace, {}, Argument(name="path", role="read", optional=True)).effects == ()
    search = Argument(name="path", role="read", default=".", recursive=True)
    assert Result(workspace, {}, search, directory="x").names("read") == {"x", "x/settings.json"}


def test_a_directory_argument_is_relative_to_the_runtimes(workspace):
    arguments = WRITE, Argument(name="command", role="shell"), Argument(name="cwd", role="directory")
    result = Result(workspace, {"path": "f", "command": "a >g", "cwd": "er"}, *arguments, directory="deep")
    assert result.names("write") == {"deep/er/f", "deep/er/g"}


def test_several_lines_may_share_a_shell(workspace):
    result = shell(workspace, ["cd src", "a >f"])
    assert result.names("write") == {"f", "src/f"}
    assert not any(effect.vouched for effect in result.effects)


def test_constraints_get_only_what_can_be_read(workspace):
    result = Result(workspace, {}, paths=["alias", "", "loop", "short/../f"], urls=["https://a.example", "a.example"])
    assert result.fault is None
    assert {text: effect.path for text, effect in result.paths.items()} == {"alias": f"{workspace}/a.txt"}
    assert list(result.urls) == ["https://a.example"]


def test_a_call_that_asks_nothing_has_no_facts(workspace):
    disk = LiveDisk()
    assert read_call(Call(tool="t", args={}), None, disk, workspace=str(workspace), home=None) == ((), None, {}, {})
    assert disk.facts() is None


def test_a_name_that_is_not_utf8_can_be_listed(workspace):
    os.mkdir(os.fsencode(workspace / "x") + b"/\xff")
    assert "x/\ufffd" in shell(workspace, "rm -r x").names("write")
    assert shell(workspace, "rm -r x/*").fault.code == "unreadable"


@pytest.mark.parametrize(
    "damage",
    [
        {"resolved": None},
        {"resolved": {"/w": ("",)}},
        {"resolved": {"/w": ("/w",)}},
        {"folders": None},
        {"beneath": None},
        {"beneath": {"/w": ("../a",)}},
        {"beneath": {"/w": ("/a",)}},
        {"directory": ""},
    ],
)
def test_missing_or_ill_formed_facts_are_unreadable(damage):
    def fault(facts):
        contract = Contract(arguments=[Argument(name="path", role="write", recursive=True)])
        call = Call(tool="t", args={"path": "."})
        return read_call(call, contract, Disk(Facts(**facts)), workspace="/w", home=None).fault

    whole = {"resolved": {"/w": ()}, "folders": {"/w": True}, "beneath": {"/w": ("a",)}}
    assert fault(whole) is None
    assert fault(whole | damage).code == "unreadable"


PATCH = """*** Begin Patch
*** Add File: new file
+*** Delete File: only text
  *** Delete File: alias
*** Update File: b.txt
*** Move to: src/c.txt
@@
-a
+b
*** End of File
*** End Patch
"""


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_patch_names_its_files(workspace, newline):
    result = Result(workspace, {"patch": PATCH.replace("\n", newline)}, Argument(name="patch", role="patch"))
    assert result.fault is None
    assert (result.names("read"), result.names("write")) == ({"b.txt"}, {"new file", "alias", "b.txt", "src/c.txt"})


@pytest.mark.parametrize("patch", ["", "--- a\n+++ b", PATCH.replace("Update File", "Copy File"), PATCH[:-14]])
def test_other_patches_are_unreadable(workspace, patch):
    assert Result(workspace, {"patch": patch}, Argument(name="patch", role="patch")).fault.code == "unreadable"


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("HTTPS://Docs.Example:443", ("https", "docs.example", None, "/")),
        ("http://bücher.example:81/a/%2e%2e/é?q=a%2Fb#c", ("http", "xn--bcher-kva.example", 81, "/%C3%A9")),
        ("https://0x7f.1/", ("https", "127.0.0.1", None, "/")),
        ("https://a.example./", ("https", "a.example.", None, "/")),  # the dot stays, so only a loose match sees it
    ],
)
def test_urls_are_normalised(text, parts):
    url = read_url(text)
    assert (url.scheme, url.host, url.port, url.path) == parts


@pytest.mark.parametrize(
    "text",
    [
        *("a.example/b", "https:a.example", "https:///a.example", "https://a.example@b.example/", "file://a/b"),
        *("https://a.example\\@b.example/", "https://a.exa\tmple/", "https://a.example:99999/"),
        *("https://a.example/b/..%2fc", "https://a.example/b/..%5Cc", "https://a.example/b/..;/c"),
    ],
)
def test_ambiguous_urls_are_refused(text):
    with pytest.raises(Malformed, match="the URL"):
        read_url(text)


def test_no_web_platform_case_is_read_as_another_host(shared):
    cases = json.loads((shared / "vectors/url/urltestdata.json").read_text(encoding="utf-8"))
    read = 0
    for case in (case for case in cases if isinstance(case, dict)):
        try:
            url = read_url(case["input"])
        except Malformed:
            continue
        read += 1
        assert (url.host, str(url.port if url.port is not None else "")) == (case["hostname"], case["port"]), case
    assert read > 150
