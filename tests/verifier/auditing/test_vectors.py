"""Runs schemas/vectors as a verifier in another language would: from the index and the files alone."""

import json
import re

import pytest

from make_vectors import FOLDER, vector_files
from planchain_verifier import Invalid, Trust, audit, check_receipt
from planchain_verifier.log import open_record
from support import ROOT

INDEX = json.loads((FOLDER / "index.json").read_bytes())


def record(data, case):
    signed = open_record(data)
    return {"kind": signed.record.kind, "id": signed.id.hex(), "signer": signed.signer}


def export(data, case):
    result = audit(data, Trust.parse(case["trust"]), checkpoints=case.get("checkpoints", ()))
    return {"entries": result.entries, "calls": result.calls}


def receipt(data, case):
    return {"id": check_receipt(data, case["call"], Trust.parse(case["trust"]), case["now"])}


CHECKS = {"records": record, "exports": export, "receipts": receipt}
CASES = {f"{kind}/{case['name']}": (check, case) for kind, check in CHECKS.items() for case in INDEX[kind]}


@pytest.mark.parametrize("name", CASES)
def test_vector(name):
    check, case = CASES[name]
    try:
        found = {"expect": "ok", **check((FOLDER / case["file"]).read_bytes(), case)}
    except Invalid as error:
        found = {"expect": error.code, **({"entry": error.index} if check is export else {})}
    assert found == {field: case.get(field) for field in found}


def test_the_generator_gives_these_very_bytes():
    files = {str(path.relative_to(FOLDER)): path.read_bytes() for path in [*FOLDER.glob("*/*"), FOLDER / "index.json"]}
    assert vector_files() == files
    assert len(CASES) == sum(len(INDEX[kind]) for kind in CHECKS)


def test_each_documented_failure_has_a_vector_but_those_that_take_megabytes_or_an_auditors_file():
    table = (ROOT / "docs/wire-format.md").read_text().partition("| Codes | Fault in |")[2]
    documented = set(re.findall(r"`(\w+)`", table.partition("\n\n")[0]))
    assert {case["expect"] for _, case in CASES.values()} == documented - {"too_large", "wrong_state"} | {"ok"}
