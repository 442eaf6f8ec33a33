import pytest
from msgspec.structs import replace

from monitoring.report import wording
from monitoring.report.report import ArmReport, Report
from optimizer.stats.lift import Lift
from tests.support.made_up_reports import Tally, ads, made_up
from tests.support.servers.programs import ROOT


def undecided(arms=3, state=None, **changes):
    report, _ = made_up(ads(arms), state=state)
    return replace(report, **{"winner": None, "no_winner": report.no_winner or "undecided"} | changes)


@pytest.mark.parametrize(
    ("report", "sentence"),
    [
        (replace(undecided(), winner="Ad 3"), "Ad 3 is the winner"),
        (undecided(), "Ad 3 is ahead, but it is not yet certain"),
        (undecided(best_arm="17"), "Ad 17 is ahead"),
        (undecided(archived=True), "Ad 3 finished ahead, but it is not certain"),
        (Tally().show([9, 9], 0).report(), "No ad has been clicked yet"),
        (undecided(1), "Ad 1 is the only ad in rotation."),
        (undecided(state={"paused": frozenset(ads(3))}), "No ad is in rotation."),
        (made_up(ads(2), visitors=0)[0], "No ad has been shown yet."),
    ],
)
def test_verdict(report, sentence):
    assert wording.verdict(report).startswith(sentence)


def test_advice_offers_only_what_can_help():
    assert "holdout" in wording.advice(undecided())
    assert "pausing" in wording.advice(Tally("abc").show([9000] * 3, [0.1, 0.1, 0.01]).report())
    assert "pausing" not in wording.advice(undecided(2))
    for report in undecided(holdout=0.1), undecided(policy="random"), undecided(policy="logged"):
        assert "holdout" not in wording.advice(report)
    assert wording.advice(undecided(archived=True)) is None
    assert wording.advice(replace(undecided(), winner="Ad 3")) is None


@pytest.mark.parametrize(
    ("changes", "sentence"),
    [
        ({"impressions": 1, "reward": 1, "even_split_reward": 0}, "1 impression earned 1 click."),
        ({}, "2,000 impressions earned 150 clicks, against about 100 clicks for an even split (+50%)."),
        ({"even_split_reward": 150.001}, "against about 150 clicks for an even split (+0.0%)."),
        ({"policy": "logged"}, "2,000 logged impressions earned"),
        ({"maximises": "value"}, "earned 150.00 in value"),
    ],
)
def test_earnings(changes, sentence):
    figures = {"impressions": 2000, "reward": 150, "even_split_reward": 100}
    assert sentence in wording.earnings(undecided(**figures | changes))


def test_lift():
    assert wording.lift(undecided()) is None
    assert "too few clicks" in wording.lift(undecided(lift=Lift(None, None, None, 9, 1, 1, 0), no_lift="too_few"))
    found = undecided(lift=Lift(0.25, -0.031, 0.6, 900, 90, 100, 8))
    assert wording.lift(found) == "Lift over the holdout: +25% (95% interval -3.1% to +60%)."


def test_the_manual_names_every_field_of_the_report():
    manual = (ROOT / "docs" / "report.md").read_text(encoding="utf-8")
    fields = *Report.__struct_fields__, *ArmReport.__struct_fields__, *Lift.__struct_fields__, *undecided().events
    assert [field for field in fields if f"`{field}`" not in manual] == []
