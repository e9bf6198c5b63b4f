import pytest

from planchain_schemas import Malformed
from planchain_verifier import Trust
from planchain_verifier.log import WITNESS_KEY, verifier_key
from support.forge import LOG_KEY, ORIGIN, OWNER, TRUST_TEXT, Key, trusting

NEW, OTHER = Key("new").key_id, Key("other").key_id
LOG, WITNESS = verifier_key(ORIGIN, LOG_KEY.key_id), verifier_key("w", OTHER, WITNESS_KEY)
FULL = f"""\
log {LOG}
log {verifier_key(ORIGIN, NEW)}
owner {OWNER.key_id} Platform team
owner {NEW} Platform team
owner {OTHER}
witness {WITNESS} https://witness.example/#main
quorum 0
distrust {OWNER.key_id} from 10
"""


def test_it_says_who_may_sign_when():
    trust = Trust.parse(FULL)
    assert trust.origin == ORIGIN
    assert [trust.owner(OWNER.key_id, index) for index in (9, 10)] == ["Platform team", None]
    assert trust.name_of(OWNER.key_id) == trust.owner(NEW, 10) == "Platform team"
    assert trust.owner(OTHER, 0) == OTHER
    assert trust.owner(LOG_KEY.key_id, 0) is None


def test_its_text_says_the_same():
    assert Trust.parse(FULL).text().partition("\n")[2] == FULL


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + FULL.replace("\n", "\r\n"),
        FULL.replace("\n", "   # why\n\n\t").replace(" ", " \t"),
        FULL.replace("owner ", "Owner: ").replace(" from ", " FROM ").strip(),
        FULL + "\ufeff" + FULL,
        FULL + f"distrust {OWNER.key_id} from 99",
    ],
)
def test_a_file_as_people_save_it(saved):
    assert Trust.parse(saved) == Trust.parse(FULL)


def test_a_log_key_can_be_distrusted_by_either_of_its_names():
    assert trusting(f"distrust {LOG} from 3") == trusting(f"distrust {LOG_KEY.key_id} from 3")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (f"onwer {NEW}", "'onwer' is not one of log, owner"),
        ("owner", "expected `owner DID"),
        (f"owner {NEW[:-1]}", "not an Ed25519 key"),
        (f"owner {OWNER.key_id} someone else", "already belongs to the owner 'ops'"),
        (f"log {verifier_key('other', NEW)}", "for one log"),
        (f"log {LOG.replace('example', 'exampel')}", "does not match its hash"),
        (f"log {NEW}", "NAME\\+HASH\\+KEY"),
        (f"log {WITNESS}", "key of a witness"),
        (f"witness {LOG}", "key of a log"),
        ("quorum 1", "more than its 0 witnesses"),
        ("quorum -1", "not a whole number"),
        (f"distrust {NEW}", "expected `distrust KEY from N`"),
        (f"distrust {NEW} from 1,000", "digits alone"),
    ],
)
def test_a_mistake_names_its_line(line, cause):
    with pytest.raises(Malformed, match=f"^line 3 of the trust file: .*{cause}"):
        Trust.parse(TRUST_TEXT + line)


def test_one_witness_cannot_count_twice():
    with pytest.raises(Malformed, match="count twice"):
        trusting(f"witness {WITNESS}", f"witness {verifier_key('alias', OTHER, WITNESS_KEY)}")
    with pytest.raises(Malformed, match="more than its 1 witnesses"):
        trusting(f"witness {WITNESS}", f"witness {verifier_key('w', NEW, WITNESS_KEY)}", "quorum 2")


def test_a_file_with_no_log_trusts_nothing():
    with pytest.raises(Malformed, match="no `log` line"):
        Trust.parse(f"owner {NEW}")
