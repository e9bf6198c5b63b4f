from contextlib import contextmanager

import pytest

from planchain_verifier import Invalid


@contextmanager
def invalid(code, index=None, cause=""):
    """Rejection for another reason, or at another entry, fails the test."""
    with pytest.raises(Invalid) as caught:
        yield
    assert (caught.value.code, caught.value.index) == (code, index), caught.value
    assert cause in caught.value.cause
