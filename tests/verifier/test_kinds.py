"""A kind of effect is defined whole, or not at all."""

from typing import get_args

import pytest

from planchain_schemas.scope import Rule
from planchain_verifier.kinds._kind import Kind
from planchain_verifier.kinds._rule_set import KINDS


def test_every_kind_that_a_rule_can_have_is_defined():
    models = get_args(get_args(Rule)[0])
    assert {name for model in models for name in get_args(model.model_fields["kind"].annotation)} == KINDS.keys()


def test_a_kind_that_cannot_look_for_widenings_cannot_be_compiled():
    partial = type("Send", (KINDS["fetch"],), {"widenings": Kind.widenings})
    with pytest.raises(TypeError, match="widenings"):
        partial((), "/", None, False)
