"""Work is counted, so these tests count it too."""

import pytest

from planchain._effects.limits import Meter, Work
from support.effects import shell

MB = 2**20
TEXT = 'it\'s $a and ${b:-c} \\$(d) # \\"e\\"\n'
EVERYTHING = {"read": "**", "write": "**", "fetch": "*", "shell": "*"}


@pytest.fixture
def steps(monkeypatch):
    """The reader's steps, other than passes over text."""
    taken = []
    spend = Meter.spend

    def counted(self, work, amount=1):
        taken.extend([work] if work is not Work.TEXT else [])
        spend(self, work, amount)

    monkeypatch.setattr(Meter, "spend", counted)
    return taken


@pytest.mark.parametrize(
    ("before", "repeated", "after"),
    [
        ("cat <<'EOF' >big\n", TEXT, "EOF"),
        ("cat <<EOF >big\n", TEXT, "EOF"),
        ("cat <<-EOF >big\n", "\t" + TEXT, "EOF"),
        ("git commit -m \"$(cat <<'EOF'\n", TEXT, 'EOF\n)"'),
        ("echo '", 'a "b" $(c)\n', "' >big"),
        ('echo "', 'a \\"b\\" \\$(c)\n', '" >big'),
        ("apply_patch <<'EOF'\n*** Begin Patch\n*** Add File: big\n", "+" + TEXT, "*** End Patch\nEOF"),
    ],
    ids=lambda text: repr(text[:16]),
)
def test_ten_megabytes_of_text_take_no_more_steps_than_one_line(start, steps, before, repeated, after):
    run = start(allow=EVERYTHING)
    assert run.check("bash", {"command": before + repeated + after})
    for_one_line = len(steps)
    assert run.check("bash", {"command": before + repeated * (10 * MB // len(repeated)) + after})
    assert len(steps) == 2 * for_one_line


def test_ten_megabytes_are_logged_and_audited(start):
    run, text = start(allow=EVERYTHING), TEXT * (10 * MB // len(TEXT))
    assert run.authorize("edit", {"path": "big", "content": text})
    assert run.authorize("bash", {"command": f"cat <<EOF >big\n{text}EOF"})


@pytest.mark.parametrize(("opening", "closing"), [("a $(", ")"), ("( ", " )"), ("if a; then ", "; fi"), ("eval ", "")])
def test_nesting_works_up_to_its_limit(workspace, opening, closing):
    assert shell(workspace, opening * 32 + "a" + closing * 32).fault is None
    assert shell(workspace, opening * 33 + "a" + closing * 33).fault.code == "too_large"


@pytest.mark.parametrize(
    ("before", "repeated"),
    [("", "a;"), ("", "("), ("", "$("), ("", "sudo "), ("a ", ">f "), ("a <<E\n", "``"), ("for ", "a ")],
)
def test_reading_stops_at_a_limit_however_much_follows(start, steps, before, repeated):
    line = before + repeated * (10 * MB // len(repeated))
    assert start(allow=EVERYTHING, unreadable="ask").check("bash", {"command": line}).code == "too_large"
    assert len(steps) < 600_000


@pytest.mark.parametrize(
    ("tool", "args"),
    [
        ("bash", {"command": "a " + "{a,b}" * 40}),
        ("bash", {"command": "a {1..999999999}"}),
        ("bash", {"command": "cd a; cd b; " * 9}),
        ("bash", {"command": "cat " + "a" * 5000}),
        ("edit", {"path": "a/" * 2500}),
        ("edit", {"path": ["a"] * 50_001}),
        ("get", {"url": "https://a.example/" + "a" * MB}),
    ],
)
def test_other_limits(start, steps, tool, args):
    assert start(allow=EVERYTHING).check(tool, args).code == "too_large"
    assert len(steps) < 100_000
