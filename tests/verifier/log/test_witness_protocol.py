"""Our witness against c2sp.org/tlog-witness, with requests that are written out here and not by our client."""

import hashlib
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor

import pytest

from planchain import PlanchainError
from planchain_verifier.log import (
    MAX_REQUEST_BYTES,
    Frontier,
    cosign,
    cosigning_times,
    leaf_hash,
    prove_consistency,
    sign_checkpoint,
)
from support.forge import LOG_KEY, NOW, ORIGIN, TRUST_TEXT, Key, Tree, trusting
from support.witnesses import ThreadWitness

TREE = Tree(leaf_hash(b"%d" % number) for number in range(20))
FORK = Tree(leaf_hash(b"%d" % number if number < 3 else b"other") for number in range(20))
LATEST = f"/{hashlib.sha256(ORIGIN.encode()).hexdigest()}/checkpoint"


def note(size, tree=TREE, origin=ORIGIN, key=LOG_KEY):
    return sign_checkpoint(origin, size, Frontier.load(tree, size).root(), key)


def request(old, size, tree=TREE, *, checkpoint=None, proof=None):
    proof = prove_consistency(tree, old_size=old, size=size) if proof is None else proof
    lines = "".join(f"{b64encode(node).decode()}\n" for node in proof)
    return f"old {old}\n{lines}\n{checkpoint or note(size, tree)}".encode()


@pytest.fixture
def witness(tmp_path):
    with ThreadWitness(tmp_path / "w", TRUST_TEXT, clock=lambda: NOW) as running:
        yield running


def test_it_cosigns_a_log_as_it_grows(witness):
    trust = trusting(f"witness {witness.key}")
    assert witness.send("GET", LATEST, {})[0] == 404
    for old, size in [(0, 0), (0, 1), (1, 4), (4, 4), (4, 7), (7, 20)]:
        status, _, line = witness.post(request(old, size))
        assert status == 200
        assert trust.open_checkpoint(note(size) + line)[1] == ("w",)
        assert cosigning_times(note(size) + line, trust.witnesses) == {"w": NOW}
        assert witness.send("GET", LATEST, {}) == (200, (note(size) + line).encode())


def test_it_says_which_size_it_last_saw(witness):
    assert witness.post(request(3, 5)) == (409, "text/x.tlog.size", "0\n")
    witness.post(request(0, 7))
    for old, size in [(0, 9), (5, 9), (8, 9), (0, 5), (5, 5)]:
        assert witness.post(request(old, size)) == (409, "text/x.tlog.size", "7\n")


REFUSED = {
    "another log": (404, request(7, 9, checkpoint=note(9, origin="another"))),
    "another key": (403, request(7, 9, checkpoint=note(9, key=Key("stranger")))),
    "a changed size": (403, request(7, 9, checkpoint=note(9).replace("\n9\n", "\n10\n"))),
    "a smaller log": (400, request(7, 5, proof=[])),
    "another root": (422, request(7, 7, FORK)),
    "a fork": (422, request(7, 9, FORK)),
    "a fork with the true proof": (422, request(7, 9, checkpoint=note(9, FORK))),
    "no proof": (422, request(7, 9, proof=[])),
    "a needless proof": (422, request(7, 7, proof=[bytes(32)])),
    "64 hashes": (400, request(7, 9, proof=[bytes(32)] * 64)),
    "a short hash": (400, request(7, 9, proof=[bytes(31)])),
    "a leading zero": (400, request(7, 9).replace(b"old 7", b"old 07")),
    "CRLF": (400, request(7, 9).replace(b"\n", b"\r\n")),
    "no checkpoint": (400, b"old 7\n\n"),
    "not UTF-8": (400, request(7, 9) + b"\xff"),
    "nothing": (400, b""),
    "too much": (413, b"x" * (MAX_REQUEST_BYTES + 1)),
}


def test_what_it_refuses_changes_nothing(witness):
    witness.post(request(0, 7))
    before = witness.send("GET", LATEST, {})
    assert {name: witness.post(body)[0] for name, (_, body) in REFUSED.items()} == {
        name: status for name, (status, _) in REFUSED.items()
    }
    assert witness.send("GET", LATEST, {}) == before


def test_nothing_but_an_empty_proof_leads_from_the_empty_log(witness):
    assert witness.post(request(0, 3, proof=[bytes(32)]))[0] == 422
    assert witness.post(request(0, 0, checkpoint=sign_checkpoint(ORIGIN, 0, bytes(32), LOG_KEY)))[0] == 422


def test_it_ignores_and_does_not_keep_the_signatures_of_strangers(witness):
    padded = note(3) + "".join(cosign(note(3), f"s{n}", Key("stranger"), time=NOW) for n in range(99))
    _, _, line = witness.post(request(0, 3, checkpoint=padded))
    assert witness.send("GET", LATEST, {})[1].decode() == note(3) + line


def test_of_racing_histories_one_is_cosigned_even_by_two_servers_on_one_folder(witness, tmp_path):
    witness.post(request(0, 3))
    with ThreadWitness(tmp_path / "w", TRUST_TEXT) as twin, ThreadPoolExecutor(8) as pool:
        asked = [
            pool.submit(server.post, request(3, size, tree))
            for size in range(4, 12)
            for server, tree in ((witness, TREE), (twin, FORK))
        ]
        assert sorted(answer.result()[0] for answer in asked) == [200] + [409] * 15


def test_it_remembers_across_a_restart_and_will_not_sign_once_it_has_forgotten(tmp_path):
    with ThreadWitness(tmp_path / "w", TRUST_TEXT) as first:
        first.post(request(0, 7))
    with ThreadWitness(tmp_path / "w", TRUST_TEXT) as second:
        assert (second.key, second.post(request(0, 7, FORK))[0]) == (first.key, 409)
    (tmp_path / "w/ledger.db").unlink()
    with pytest.raises(PlanchainError, match="has forgotten"):
        ThreadWitness(tmp_path / "w", TRUST_TEXT)
