"""Reads of resources and prompts."""

import pytest

from runtimes.mcp.wire import refusal

FILES = {"tools": {"resources/file": {"read": "path"}}, "allow": {"read": ["**"]}, "deny": {"read": ["private/**"]}}


def test_a_resource_is_judged_by_its_uri(wire):
    wire = wire(allow={"call": {"resources/read": {"uri": {"glob": "memo://public/*"}}}})
    wire.serve(wire.request("resources/read", uri="memo://public/a"), {"contents": []})
    assert wire.stage.outcomes() == [True]
    for uri in ("memo://private/a", "memo://public/../private/a", "memo://public/%2E%2e/private/a", "/etc/hosts", 7):
        assert wire.request("resources/read", uri=uri).to_client[0]["error"]["message"].startswith("Not run")


def test_a_file_resource_is_a_read(wire):
    wire = wire(**FILES | {"allow": {"read": "/**", "call": {"*": "any"}}})
    work = wire.stage.workspace
    (work / "link").symlink_to("private")
    assert wire.request("resources/read", uri=f"file://{work}/a%20b").to_server
    for uri in (
        f"file://{work}/private/a",
        f"FILE://{work}/%70rivate/a",
        f"file://{work}/link/a",
        f"file://{work}/a?/private/a",
        f"file://{work}/private%2Fa",
        f"fi\tle://{work}/private/a",
        f" file://{work}/private/a",
        "file://private/a",
        "file:private/a",
        f"file://{wire.stage.home}/keys/owner.pem",
    ):
        assert "Not run" in refusal(wire.request("resources/read", uri=uri))


def test_a_joined_run_must_know_that_a_file_resource_is_a_read(wire):
    wire = wire(allow={"call": {"*": "any"}})
    assert "{resources/file: {read: path}}" in refusal(wire.request("resources/read", uri="file:///a"))


@pytest.mark.parametrize(
    ("denied", "uri"),
    [
        ("memo://secret", "memo://%73ecret"),
        ("memo://secret", "memo://%2573ecret"),
        ("memo://secret", "MEMO://Secret"),
        ("memo://secret", "memo://secret/"),
        ("memo://secret", "memo://secret?a#b"),
        ("memo://a/b", "memo://a%2fb"),
        ("memo://a@b", "memo://a%40b"),
        ("memo://café", "memo://caf%c3%a9"),
        ("memo://caf%C3%A9", "memo://café"),
        ("memo://a%20b", "memo://%61%20b"),
    ],
)
@pytest.mark.parametrize("section", ["deny", "ask"])
def test_a_restriction_holds_in_every_spelling(wire, section, denied, uri):
    wire = wire(**{"allow": {"call": ["resources/read"]}, section: {"call": {"resources/read": {"uri": denied}}}})
    assert "Not run" in refusal(wire.request("resources/read", uri=uri))
    assert wire.request("resources/read", uri="memo://open%20note").to_server["params"]["uri"] == "memo://open%20note"


def test_an_encoded_delimiter_does_not_pass_for_a_plain_one(wire):
    wire = wire(allow={"call": {"resources/read": {"uri": {"glob": "memo://public/*"}}}})
    assert "Not run" in refusal(wire.request("resources/read", uri="memo://public%2F@private"))


def test_a_prompt_needs_a_rule(wire):
    wire = wire(allow={"call": {"prompts/get": {"name": "greet", "arguments": "any"}}})
    assert "Not run" in refusal(wire.request("prompts/get", name="dump"))
    wire.serve(wire.request("prompts/get", name="greet", arguments={"to": "Ann"}), {"messages": []})
    assert wire.stage.outcomes() == [True]
