"""`audit`, checked against the same audit in parts: both must pass alike, or fail alike."""

from io import BytesIO

import planchain_verifier
from planchain_verifier import Invalid
from planchain_verifier.auditing import Part, check_part, conclude, first_fault


def in_parts(export, trust, count, *, checkpoints=(), allow_missing=False):
    notes, parts, faults = [checkpoints] if isinstance(checkpoints, str) else checkpoints, [], []
    for number in range(count):
        try:
            parts.append(check_part(BytesIO(export), trust, Part(number, count), checkpoints=notes))
        except Invalid as fault:
            faults.append(fault)
    if faults:
        raise first_fault(faults)
    return conclude(parts, trust, allow_missing=allow_missing)[0]


def audit(export, trust, *, parts=(2, 3), **options):
    def outcome(check, *more):
        try:
            return check(export, trust, *more, **options)
        except Invalid as fault:
            return fault.args

    whole = outcome(planchain_verifier.audit)
    for count in parts:
        assert outcome(in_parts, count) == whole, f"in {count} parts"
    if isinstance(whole, tuple):
        raise Invalid(*whole)
    return whole
