"""Metrics, the shipped alert rules and systemd unit, and the doctor through a server."""

import os
import re
import shlex
import shutil
import sqlite3
import subprocess
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

from planchain import Ledger
from planchain._http.server import gauges
from planchain._keys.folder import LocalKey
from support.commands import run as planchain
from support.ledgers import CLI
from support.servers import ProcessServer, ThreadServer

DEPLOY = Path(__file__).parents[2] / "deploy"
FLEET = {
    "goal": "Support",
    "allow": {"call": ["refund"]},
    "ask": {"call": ["wire"]},
    "steps": {
        "each": {
            "call": ["refund"],
            "max_total": {"amount": 300},
            "per": "who",
            "window": "1h",
            "shared": "by-customer",
        },
        "all": {"call": ["refund"], "max_calls": 50, "window": "1d", "shared": "fleet"},
    },
}


def scrape(server):
    text = server.ask(server.token("monitor", name=os.urandom(4).hex()), "/metrics")[1].decode()
    return [sample for family in text_string_to_metric_families(text) for sample in family.samples]


def value(samples, name, **labels):
    (found,) = (it.value for it in samples if it.name == f"planchain_{name}" and labels.items() <= it.labels.items())
    return found


def tool(name, variable=""):
    if (path := os.environ.get(variable) or shutil.which(name)) is None:
        pytest.skip(f"needs {name}")
    return path


@pytest.mark.parametrize("location", ["sqlite", "postgresql"], indirect=True)
def test_questions_limits_and_observed_denials_are_measured(server, ledger, clock):
    run = ledger.start(FLEET)
    answered = run.authorize("wire", {"n": 1})
    clock.now += 100
    run.authorize("wire", {"n": 2}), run.authorize("wire", {"n": 2}), run.request({"allow": {"call": ["mail"]}})
    ledger.approve(answered.id)
    ledger.issue(FLEET, name="support", starters=[(worker := LocalKey()).key_id])
    assert ledger.start_from("support", key=worker).check("wire").verdict == "ask"
    for who, amount in (("kim@example.com", 100), ("lee@example.com", 150), ("kim@example.com", 170)):
        assert ledger.start(FLEET).authorize("refund", {"who": who, "amount": amount})
    ledger.start({"goal": "Watch", "mode": "observe"}).authorize("rm")
    clock.now += 30
    for samples in (scrape(server), scrape(server)):
        assert (value(samples, "questions_waiting"), value(samples, "oldest_question_seconds")) == (2, 30)
        assert value(samples, "shared_limit_used", limit="by-customer", of="total amount") == 270
        assert [value(samples, f"shared_limit_{it}", limit="fleet", of="calls") for it in ("used", "max")] == [3, 50]
        assert value(samples, "observed_denials_total", code="out_of_scope") == 1
        assert "example.com" not in repr(samples)
    clock.now += 3700
    samples = scrape(server)
    assert value(samples, "questions_waiting") == value(samples, "shared_limit_used", limit="by-customer") == 0


def test_a_new_replica_finds_the_limits_of_older_plans(server, ledger, location, clock, monkeypatch):
    ledger.start(FLEET).authorize("refund", {"who": "kim", "amount": 1})
    ledger.start({"goal": "Other"}), ledger.start({"goal": "Other"})
    monkeypatch.setattr(gauges, "_OLD_PLANS_A_SCRAPE", 2)
    with ThreadServer(location, clock=clock) as replica:
        scrape(replica)
        assert value(scrape(replica), "shared_limit_used", limit="fleet") == 1


def test_every_series_that_an_alert_selects_is_served(server, ledger):
    run = ledger.start(FLEET)
    run.authorize("refund", {"who": "kim", "amount": 1}), run.authorize("rm")
    samples, rules = scrape(server), (DEPLOY / "alerts.yaml").read_text()
    selectors = re.findall(r"(planchain_\w+)(?:\{(.*?)\})?", rules)
    assert len(selectors) > 10
    for name, matchers in selectors:
        stated = re.findall(r'(\w+)(=~|!=|=)"(.*?)"', matchers)
        assert any(
            it.name == name
            and all(key in it.labels and (sign != "=" or it.labels[key] == text) for key, sign, text in stated)
            for it in samples
        ), (name, matchers)


def test_promtool_accepts_the_alerts_and_each_fires_when_it_should():
    promtool, cases = tool("promtool", "PLANCHAIN_TEST_PROMTOOL"), Path(__file__).with_name("alerts_test.yaml")
    for words in (("check", "rules", DEPLOY / "alerts.yaml"), ("test", "rules", cases)):
        ended = subprocess.run([promtool, *words], capture_output=True, text=True)
        assert ended.returncode == 0, ended.stdout + ended.stderr
    alerts = re.findall(r"alert: (\w+)", (DEPLOY / "alerts.yaml").read_text())
    assert set(alerts) == set(re.findall(r"alertname: (\w+)", cases.read_text()))


def test_systemd_accepts_the_unit(tmp_path):
    text = (DEPLOY / "planchain.service").read_text().replace("/opt/planchain/bin/planchain", CLI)
    (unit := tmp_path / "planchain.service").write_text(text)
    ended = subprocess.run([tool("systemd-analyze"), "verify", unit], capture_output=True, text=True)
    # It only warns of a key or a value that it does not know.
    assert (ended.returncode, [line for line in ended.stderr.splitlines() if "planchain" in line]) == (0, [])


def test_the_units_command_serves(tmp_path):
    owner = LocalKey()
    line = re.search(r"^ExecStart=\S+ serve (.*)", (DEPLOY / "planchain.service").read_text(), re.MULTILINE)[1]
    words = shlex.split(line.replace("${PLANCHAIN_OWNER}", owner.key_id).replace("8750", "0"))
    with ProcessServer(tmp_path, *words) as server, Ledger(server.url, owner=owner) as ledger:
        assert ledger.start(FLEET).check("refund", {"who": "kim", "amount": 1})


@pytest.mark.parametrize("location", ["sqlite", "postgresql"], indirect=True)
def test_the_doctor_asks_a_server(server, ledger, elsewhere):
    ledger.start(FLEET).authorize("wire")
    assert "Sound: all that is stored agrees with the log's 2 entries" in planchain("doctor", server.url)
    assert "only its operator" in planchain("doctor", server.url, "--rebuild", status=2)
    elsewhere(server.token("auditor"))
    assert planchain("doctor", "--ledger", server.url, "--json")["ok"]


def test_the_doctor_finds_and_mends_a_question_that_the_inbox_has_lost(server, ledger, location):
    ledger.start(FLEET).authorize("wire")
    with sqlite3.connect(location / "ledger.db") as connection:
        connection.execute("DELETE FROM inbox")
    connection.close()
    assert "a question that the inbox does not list" in planchain("doctor", server.url, status=1)
    planchain("doctor", "--db", location, "--rebuild")
    assert len(ledger.pending()) == 1
