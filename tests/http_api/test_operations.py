"""`planchain serve` as an operator meets it."""

import base64
import datetime
import http.server
import ipaddress
import json
import os
import queue
import socket
import threading

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from prometheus_client.parser import text_string_to_metric_families

from planchain import Ledger, LedgerError, PlanchainError
from planchain._http.server.webhooks import Webhooks
from planchain._http.wire import Pass
from planchain._keys.folder import LocalKey
from support.commands import run as command
from support.ledgers import audited, planchain
from support.postgres import PASSWORD, new_database
from support.servers import PLAN, ProcessServer, ThreadServer, action, body_of, home_keys

SECRETS = [f"whsec_{base64.b64encode(bytes([number]) * 32).decode()}" for number in (1, 2, 3)]


def test_two_commands_get_going_and_the_others_work_by_url(tmp_path):
    (plan := tmp_path / "plan.json").write_text(json.dumps(PLAN))
    with ProcessServer(tmp_path) as server:

        def command(*words, status=0, **environment):
            done = planchain(*words, "--ledger", server.url, cwd=tmp_path, env=os.environ | environment)
            assert done.returncode == status, done.stdout + done.stderr
            return done.stdout

        command("start", plan, "--id", "shop")
        asked = json.loads(
            command("authorize", "shop", "refund", '{"amount": 61.2345}', "--why", "hunter2", "--json", status=3)
        )
        assert "61.2345" in command("pending")
        command("approve", asked["id"][:12])
        assert PLAN["goal"] in command("show", "shop")
        token = planchain("token", "create", "audit", "--role", "auditor").stdout.strip()
        auditor = {"PLANCHAIN_HOME": str(tmp_path / "auditor"), "PLANCHAIN_TOKEN": token}
        command("export", tmp_path / "export", **auditor)
        (tmp_path / "trust").write_text(command("trust", **auditor))
        assert planchain("verify", tmp_path / "export", "--trust", tmp_path / "trust").returncode == 0
        assert [item["name"] for item in json.loads(planchain("token", "list", "--json").stdout)] == ["audit"]
        assert planchain("token", "revoke", "audit").returncode == 0
        command("export", tmp_path / "again", status=2, **auditor)
    events = server.events()
    assert (server.process.returncode, events[0]["event"], events[-1]["event"]) == (0, "serving", "stopped")
    assert any(event.get("id") == asked["id"] and event["code"] == "needs_approval" for event in events)
    assert not any(secret in json.dumps(events) for secret in ("hunter2", "61.2345", token))


def test_a_shutdown_answers_the_request_that_is_under_way(tmp_path):
    with ProcessServer(tmp_path) as server, Ledger(server.url) as ledger:
        run = ledger.start(PLAN, id="shop")
        body, signer = body_of(action(run)), run._signer()
        shown = Pass(signer.key_id, "shop", ledger._backend.now() + 60_000)
        shown = shown.signed(signer, ledger._backend.trust().origin, "POST", "/v1/records").header()
        head = f"POST /v1/records HTTP/1.1\r\nHost: x\r\nAuthorization: {shown}\r\nContent-Length: {len(body)}\r\n"
        with socket.create_connection(("127.0.0.1", server.port), timeout=30) as link, link.makefile("rb") as reply:
            link.sendall(f"{head}Expect: 100-continue\r\n\r\n".encode())
            assert b"100" in reply.readline()
            server.process.terminate()
            with pytest.raises(LedgerError):
                while ledger.checkpoint():
                    pass
            link.sendall(body)
            assert b'"verdict":"allow"' in reply.read()
        assert server.process.wait(30) == 0
    with Ledger() as folder:
        assert audited(folder).calls["allow"] == 1


def test_a_server_whose_folder_has_been_migrated_denies_and_is_not_ready(server, run):
    assert server.ask(None, "/readyz")[0] == 200
    command("migrate", new_database(), "--db", server.location)
    assert (server.ask(None, "/healthz")[0], server.ask(None, "/readyz")[0]) == (200, 503)
    assert run.authorize("note", {}).code == "unavailable"


def test_metrics(server, run):
    for amount in (1, 2, 5000):
        run.authorize("refund", {"amount": amount})
    families = text_string_to_metric_families(server.ask(server.token("monitor"), "/metrics")[1].decode())
    samples = {
        (sample.name, *sorted(sample.labels.values())): sample.value for item in families for sample in item.samples
    }
    assert samples["planchain_records_total", "action", "allow", "ok"] == 2
    assert samples["planchain_records_total", "action", "deny", "out_of_scope"] == 1
    assert samples["planchain_request_seconds_count", "200", "submit"] == samples["planchain_log_entries",] == 4


def test_https_needs_a_certificate_that_the_client_trusts(tmp_path, monkeypatch):
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=test")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    builder = builder.add_extension(
        x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), False
    )
    pem = serialization.Encoding.PEM
    (tmp_path / "cert").write_bytes(builder.sign(key, hashes.SHA256()).public_bytes(pem))
    (tmp_path / "key").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    with ProcessServer(tmp_path, "--tls-cert", tmp_path / "cert", "--tls-key", tmp_path / "key") as server:
        with pytest.raises(LedgerError, match="certificate verify failed"):
            Ledger(server.url).start(PLAN)
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert"))
        with Ledger(server.url) as ledger:
            assert server.url.startswith("https://") and ledger.start(PLAN).authorize("note", {})


def test_a_named_owner_is_trusted_and_no_owner_key_is_made(tmp_path):
    owner = LocalKey()
    with ProcessServer(tmp_path, "--owner", f"{owner.key_id}=Platform team") as server:
        assert not home_keys().path("owner").exists()
        with Ledger(server.url, owner=owner) as ledger:
            assert ledger.start(PLAN).authorize("note", {}) and f"{owner.key_id} Platform team" in ledger.trust()


def test_this_machines_owner_is_trusted_without_its_passphrase(tmp_path):
    home_keys().save(owner := LocalKey(), home_keys().path("owner"), b"not given to the server")
    with ProcessServer(tmp_path) as server, Ledger(server.url, owner=owner) as ledger:
        assert ledger.start(PLAN).authorize("note", {})


def test_a_server_that_cannot_work_says_why_and_does_not_start(tmp_path):
    Ledger(database := new_database()).close()
    LocalKey().save(tmp_path / "other.pem")
    Ledger(keyless := tmp_path / "keyless").close()
    (keyless / "keys" / "log.pem").unlink()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        for cause, words in {
            "is not a key of the log": ("--db", database, "--log-key", tmp_path / "other.pem"),
            "--log-key": ("--db", keyless),
            "needs the store itself": ("--db", f"http://127.0.0.1:{taken.getsockname()[1]}"),
            "password authentication failed": ("--db", database.replace(PASSWORD, f"{PASSWORD}-not")),
            "cannot listen": ("--port", taken.getsockname()[1]),
            "did:key": ("--owner", "alice"),
            "TLS certificate": ("--tls-cert", tmp_path / "other.pem"),
        }.items():
            done = planchain("serve", "--port", 0, *words)
            assert done.returncode and cause in done.stderr, done.stderr
            assert "Traceback" not in done.stderr and PASSWORD not in done.stderr


@pytest.fixture
def receiver():
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            listener.received.put((self.rfile.read(int(self.headers["content-length"])), dict(self.headers)))
            self.send_response(listener.statuses.pop(0) if listener.statuses else 204)
            self.end_headers()

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as listener:
        listener.received, listener.statuses = queue.SimpleQueue(), []
        listener.url = f"http://127.0.0.1:{listener.server_port}/hook"
        threading.Thread(target=listener.serve_forever, args=(0.01,), daemon=True).start()
        yield listener
        listener.shutdown()


def test_a_waiting_call_is_announced_signed_until_it_is_delivered(location, receiver, monkeypatch):
    reference = pytest.importorskip("standardwebhooks")
    monkeypatch.setattr("planchain._http.server.webhooks.RETRY_SECONDS", (0.01, 0.01))
    receiver.statuses = [500]
    with ThreadServer(location, webhooks=Webhooks(receiver.url, " ".join(SECRETS[:2]))) as server:
        run = Ledger(server.url).start(PLAN, id="shop")
        assert run.authorize("refund", {"amount": 5})
        asked, _ = (run.authorize("refund", {"amount": 61.2345}) for _ in range(2))
        deliveries = [receiver.received.get(timeout=30) for _ in range(2)]
    assert receiver.received.empty()
    with ThreadServer(location, webhooks=Webhooks(receiver.url, " ".join(SECRETS[:2]))):  # it still waits
        deliveries.append(receiver.received.get(timeout=30))
    assert len({(body, headers["webhook-id"]) for body, headers in deliveries}) == 1
    body, headers = deliveries[0]
    for secret in SECRETS[:2]:
        event = reference.Webhook(secret).verify(body, headers)
        assert (event["type"], event["data"]["id"], event["data"]["agent"]) == ("approval.requested", asked.id, "shop")
    with pytest.raises(reference.WebhookVerificationError):
        reference.Webhook(SECRETS[2]).verify(body, headers)
    assert b"61.2345" not in body


@pytest.mark.parametrize(
    ("url", "secret"),
    [
        ("http://hooks.example", SECRETS[0]),
        ("https://", SECRETS[0]),
        *(("https://hooks.example", s) for s in ("", "whsec_c2hvcnQ=", "é")),
    ],
)
def test_a_webhook_needs_tls_and_a_real_secret(url, secret):
    with pytest.raises(PlanchainError, match="webhook"):
        Webhooks(url, secret)
