from planchain._writer.trusting import amend_trust
from planchain_verifier import Trust


def test_names_reasons_and_repeats_work_through_a_server(server, ledger):
    owner = ledger._owner().key_id
    amend_trust(server.service.keeper, lambda _: f"name {owner} Ada")
    run = ledger.start({"goal": "Pay", "ask": {"call": ["pay"]}})
    asked, request = run.authorize("pay").id, run.request({"allow": {"call": ["mail"]}}).id
    assert ledger.pending()[0].owner.startswith("Ada (")
    assert [ledger.approve(asked).repeated for _ in range(2)] == [False, True]
    assert [item.id for item in ledger.pending(approved=True)] == [asked]
    ledger.withdraw_approval(asked)
    assert ledger.reject(asked, why="Too much").name == "Ada"
    ledger.reject(request, why="No mail")
    assert "Too much" in run.authorize("pay").message
    assert "No mail" in run.brief()
    ledger.revoke(run.id), ledger.revoke(run.id)


def test_a_client_that_does_not_ask_for_names_gets_a_trust_file_that_it_can_read(server, ledger):
    amend_trust(server.service.keeper, lambda _: f"name {ledger._owner().key_id} Ada")
    assert not Trust.parse(server.ask(server.token("auditor"), "/v1/trust")[1].decode()).names
    assert Trust.parse(ledger.trust()).names
