"""Short runs of benchmarks/winner.py, whose long ones give the rates in the manual."""

from dataclasses import replace

import pytest

from benchmarks.winner import EQUAL, LEAD, outcome


@pytest.mark.parametrize("name", EQUAL)
def test_equal_ads_get_no_winner_and_no_lift(name):
    case = replace(EQUAL[name], batches=12)
    assert [outcome(case, policy, seed=1) for policy in ("auto", "thompson")] == [(None, False, False)] * 2


def test_a_real_lead_is_called_and_stays():
    case = replace(LEAD, rates=(0.1, 0.13), batch=1000, batches=60)
    for seed in range(3):
        winner, _, taken_back = outcome(case, "thompson", seed)
        assert (winner, taken_back) == ("1", False)
