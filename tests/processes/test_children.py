import pytest

EXHAUSTIVE = "--strategy exhaustive"


@pytest.fixture(scope="module")
def children(compiled):
    return compiled("children.cpp")


def test_a_proof_does_not_order_the_ends_of_children(rankle, children):
    result = rankle.passes(children, "each_by_name", options=EXHAUSTIVE).result
    assert result["exhaustive"] and result["schedules"] <= 8  # Each ends before or after the wait for it.


@pytest.mark.parametrize("behaviour", ["any", "without_waiting", "blocked_late", "handler"])
def test_an_order_that_the_parent_can_see_is_tried(rankle, children, behaviour):
    rankle.finds("failure", children, behaviour, "bad", options=EXHAUSTIVE)
    rankle.passes(children, behaviour, options=EXHAUSTIVE)
