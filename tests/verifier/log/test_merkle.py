import json
from base64 import b64decode
from hashlib import sha256

import pytest

from planchain_verifier import Invalid
from planchain_verifier.log import (
    Frontier,
    check_consistency,
    check_inclusion,
    leaf_hash,
    prove_consistency,
    prove_inclusion,
)
from support.forge import Tree

LEAVES = [leaf_hash(bytes([number])) for number in range(35)]
TREE = Tree(LEAVES)
SIZES = range(1, len(LEAVES) + 1)


def root_by_definition(leaves):
    if len(leaves) <= 1:
        return leaves[0] if leaves else sha256().digest()
    split = max(2**power for power in range(8) if 2**power < len(leaves))
    return sha256(b"\x01" + root_by_definition(leaves[:split]) + root_by_definition(leaves[split:])).digest()


ROOTS = [root_by_definition(LEAVES[:size]) for size in range(len(LEAVES) + 1)]


def holds(check, proof, **claim):
    try:
        check(proof, **claim)
    except Invalid:
        return False
    return True


def damaged(proof):
    yield [*proof, bytes(32)]
    for position in range(len(proof)):
        yield proof[:position] + proof[position + 1 :]
        yield [*proof[:position], sha256(proof[position]).digest(), *proof[position + 1 :]]


def test_a_frontier_can_be_loaded_at_any_size_and_grown():
    for size in range(len(LEAVES)):
        frontier = Frontier.load(TREE, size)
        assert frontier.root() == ROOTS[size]
        frontier.append(LEAVES[size])
        assert (frontier.size, frontier.root()) == (size + 1, ROOTS[size + 1])


def test_every_position_in_every_small_tree():
    for size in SIZES:
        for index in range(size):
            proof = prove_inclusion(TREE, index=index, size=size)
            claim = {"leaf": LEAVES[index], "index": index, "size": size, "root": ROOTS[size]}
            assert holds(check_inclusion, proof, **claim)
            assert not any(holds(check_inclusion, other, **claim) for other in damaged(proof))
            assert not any(holds(check_inclusion, proof, **claim | {"index": index + step}) for step in (-1, 1))


def test_every_pair_of_small_trees():
    for size in SIZES:
        for old_size in range(1, size + 1):
            proof = prove_consistency(TREE, old_size=old_size, size=size)
            claim = {"old_size": old_size, "old_root": ROOTS[old_size], "size": size, "root": ROOTS[size]}
            assert holds(check_consistency, proof, **claim)
            assert not any(holds(check_consistency, other, **claim) for other in damaged(proof))
            assert not any(holds(check_consistency, proof, **claim | {it: bytes(32)}) for it in ("old_root", "root"))


def test_bytes_cannot_be_moved_between_a_nodes_children():
    assert not holds(check_inclusion, [LEAVES[0][-1:] + LEAVES[1]], leaf=LEAVES[0][:-1], index=0, size=2, root=ROOTS[2])


def test_what_is_not_in_the_tree_cannot_be_proved():
    with pytest.raises(ValueError, match="no leaf 3"):
        prove_inclusion(TREE, index=3, size=3)
    with pytest.raises(ValueError, match="cannot extend"):
        prove_consistency(TREE, old_size=4, size=3)


def test_the_public_roots(shared):
    vectors = json.loads((shared / "vectors/merkle/roots.json").read_text())
    tree = Tree(leaf_hash(bytes.fromhex(leaf)) for leaf in vectors["leaves_hex"])
    assert [Frontier.load(tree, size).root().hex() for size in range(9)] == vectors["roots_hex_by_size"]


@pytest.mark.parametrize(
    ("name", "check", "fields"),
    [
        ("inclusion", check_inclusion, {"leaf": "leafHash", "index": "leafIdx", "size": "treeSize", "root": "root"}),
        (
            "consistency",
            check_consistency,
            {"old_size": "size1", "old_root": "root1", "size": "size2", "root": "root2"},
        ),
    ],
)
def test_the_public_proofs(shared, name, check, fields):
    cases = json.loads((shared / f"vectors/merkle/{name}.json").read_text())
    assert {case["wantErr"] for case in cases} == {True, False}
    for case in cases:
        claim = {ours: case[it] if type(case[it]) is int else b64decode(case[it] or "") for ours, it in fields.items()}
        proof = [b64decode(node or "") for node in case["proof"] or ()]
        assert holds(check, proof, **claim) != case["wantErr"], case["file"]
