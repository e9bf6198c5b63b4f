"""Reads of resources."""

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
