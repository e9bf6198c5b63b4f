"""Connections from the sandbox, to servers that these tests run on loopback."""

import socket
import urllib.request

import pytest

from planchain._sandbox import proxy
from planchain._writer.stores import Query
from support.sandbox import PYTHON, Server, eventually, free_port, get, needs, python

pytestmark = needs("curl")
BY_PROXY = 'curl -sS --noproxy "" -x "$HTTP_PROXY"'


def connections(ledger):
    rows = ledger._backend.rows(Query(kinds=("action",)))
    return [(row.tool.removeprefix("planchain."), row.verdict) for row in rows if row.tool != "planchain.shell"]


def test_a_server_that_the_plan_does_not_name_is_refused_and_logged(confined, sandboxes, server):
    run = confined()
    raw = python(f"import socket; s = socket.create_connection(('127.0.0.1', {server.port})); assert s.recv(1)")
    for line in (get(server.url), f"{BY_PROXY} -f {server.url}", f"{BY_PROXY} -p {server.url}", raw):
        done = run.shell(line)
        assert done.returncode != 0
        assert f"127.0.0.1:{server.port}" in done.stderr.partition("planchain: The sandbox blocked")[2]
        assert "Outside the scope" in done.stderr
    assert server.seen == []
    assert [verdict for _, verdict in connections(sandboxes)] == ["deny"] * 4


def test_the_sandbox_has_no_network_of_its_own(confined):
    lines = confined().shell("cat /proc/net/dev /proc/net/route").stdout.splitlines()
    assert [
        line.split(":")[0].strip() for line in lines if ":" in line and "tunl" not in line and "sit" not in line
    ] == ["lo"]
    assert lines[-1].startswith("Iface")


def test_a_named_server_is_reached_and_logged_once_for_a_command(confined, sandboxes, server):
    run = confined(fetch=[f"http://localhost:{server.port}"])
    line = f"curl -sS {server.url}; {BY_PROXY} -d posted {server.url}/a; {BY_PROXY} -p {server.url}/b"
    assert run.shell(line).stdout == "servedpostedserved"
    assert connections(sandboxes) == [("connect", "allow")]


def test_a_rule_for_some_paths_admits_only_requests_that_can_be_seen(confined, server):
    run = confined(fetch=[f"{server.url}/docs/**"])
    assert run.shell(f"curl -sS {server.url}/docs/a; {BY_PROXY} {server.url}/docs/b").stdout == "servedserved"
    for line in (
        f"curl -f {server.url}/admin",
        f"{BY_PROXY} -p {server.url}/docs/c",
        f"curl -f --path-as-is {server.url}/docs/../d",
        f"curl -f --path-as-is {server.url}/admin/%2e./docs/d",
        f"curl -f --request-target '/docs/d#/../../admin' {server.url}",
    ):
        assert run.shell(line).returncode != 0
    two = b"GET /docs/e HTTP/1.1\r\nHost: a\r\n\r\nGET /admin HTTP/1.1\r\nHost: a\r\n\r\n"
    run.shell(
        python(
            f"import socket; s = socket.create_connection(('127.0.0.1', {server.port})); s.sendall({two}); s.recv(99)"
        )
    )
    assert server.seen == ["/docs/a", "/docs/b", "/docs/e"]


def test_a_denied_path_closes_the_whole_tunnel(confined, server):
    run = confined(fetch=[server.url], deny={"fetch": f"{server.url}/admin/**"})
    assert run.shell(f"U={server.url}; {BY_PROXY} -p $U/a").returncode != 0
    assert run.shell(f"U={server.url}; curl -sSf $U/admin/a").returncode != 0
    assert run.shell(f"U={server.url}; curl -sSf $U/b").returncode == 0
    assert server.seen == ["/b"]


def test_a_connection_waits_for_a_person_and_counts_for_steps(confined, sandboxes, server):
    steps = {"web": {"fetch": "http://*"}, "edit": {"write": "src/**", "until": "web"}}
    run = confined(otherwise="ask", steps=steps)
    assert "planchain approve" in run.shell(get(server.url)).stderr
    assert run.check("edit", {"path": "src/a"})
    sandboxes.approve(sandboxes.pending()[0].id)
    assert run.shell(f"{get(server.url)}; {get(server.url)}").stdout == "served\nserved\n"
    assert run.check("edit", {"path": "src/a"}).code == "closed"
    assert run.shell(get(server.url)).returncode != 0


@pytest.mark.parametrize("looks_local", [True, False])
def test_an_allowed_name_may_not_lead_to_this_machine(confined, server, monkeypatch, looks_local):
    if not looks_local:  # as its address on a network does not
        monkeypatch.setattr(proxy, "_is_local", lambda _: False)
    answer = [(socket.AF_INET, socket.SOCK_STREAM, 6, "", ("127.0.0.1", server.port))]
    monkeypatch.setattr(proxy.socket, "getaddrinfo", lambda *_, **__: answer)
    monkeypatch.setattr(proxy, "getproxies", dict)
    url = f"http://docs.example:{server.port}"
    assert "must allow by that address" in confined(fetch=[url]).shell(f"curl -sS {url}").stdout
    assert server.seen == []


def test_the_machines_own_proxy_is_still_used(confined, monkeypatch):
    with Server() as upstream:
        monkeypatch.setattr(proxy, "getproxies", lambda: {"http": upstream.url})
        monkeypatch.setattr(proxy, "proxy_bypass", lambda host: False)
        run = confined(fetch=["http://docs.example"])
        assert run.shell("curl -sS http://docs.example/a").stdout == "served"
        assert run.shell(get("http://other.example/")).returncode != 0
    assert upstream.seen == ["http://docs.example/a"]


def test_a_tunnel_that_the_machines_proxy_refuses_carries_no_second_request(confined, monkeypatch):
    sent = b"CONNECT refused.example:443 HTTP/1.1\r\n\r\nCONNECT other.example:443 HTTP/1.1\r\n\r\n"
    client = (
        "import os, socket; s = socket.create_connection(('127.0.0.1', int(os.environ['HTTP_PROXY'].split(':')[2]))); "
        f"s.sendall({sent}); s.shutdown(socket.SHUT_WR); print(s.makefile().read())"
    )
    with Server() as upstream:
        upstream.pages["docs.example:80"] = b""
        monkeypatch.setattr(proxy, "getproxies", lambda: {"https": upstream.url})
        monkeypatch.setattr(proxy, "proxy_bypass", lambda host: False)
        run = confined(fetch=["refused.example", "http://docs.example"])
        assert run.shell(f"{BY_PROXY} -p http://docs.example/a").stdout == "served"
        answer = run.shell(python(client)).stdout
    assert upstream.seen == ["docs.example:80", "/a", "refused.example:443"]
    assert "refused: 403" in answer


def test_another_port_scheme_or_host_header_gains_nothing(confined, sandboxes, server):
    with Server() as other:
        run = confined(fetch=[server.url, f"https://127.0.0.1:{other.port}/docs/**"])
        assert run.shell(f"U={other.url}; {BY_PROXY} -f -H 'Host: 127.0.0.1:{server.port}' $U/docs/a").returncode != 0
        assert run.shell(f"{BY_PROXY} -H 'Host: 127.0.0.1:{other.port}' {server.url}/b").stdout == "served"
    assert (server.seen, other.seen) == (["/b"], [])
    assert connections(sandboxes) == [("request", "deny"), ("connect", "allow")]


def test_a_dev_server_is_reached_by_later_commands_and_by_the_user_where_the_plan_says(confined):
    shown, private = free_port(), free_port()
    run = confined(fetch=[f"http://localhost:{shown}"])
    for port in (private, shown):
        assert run.shell(f"{PYTHON} -m http.server -b 127.0.0.1 {port} >/dev/null 2>&1 &").returncode == 0
        line = f"curl -sS --retry 30 --retry-delay 1 --retry-connrefused http://127.0.0.1:{port}/src/app.py"
        assert run.shell(line).stdout == "ANSWER = 42\n"

    def page():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", shown)) == 0

    eventually(page)
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
        f"http://127.0.0.1:{shown}/src/app.py"
    ) as got:
        assert got.read() == b"ANSWER = 42\n"
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", private))
    assert run.delegate("other").shell(f"curl -s http://127.0.0.1:{private}/").returncode != 0
    run.close()
    eventually(lambda: not page())
