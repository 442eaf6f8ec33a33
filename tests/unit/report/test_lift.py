import pytest

from monitoring.report import wording
from tests.support.made_up_reports import START, Tally


def split(tally, minutes, bandit, held, rates=(0.03, 0.02)):
    for _ in tally.minutes(minutes):
        tally.show([bandit, 0], rates[0], group="bandit").show([held, 0], rates[1], group="holdout")
    return tally


def test_the_interval_holds_the_true_lift():
    lift = split(Tally(holdout=0.1, seed=0), 100, 9000, 1000).report().lift
    assert 0.35 < lift.low < 0.5 < lift.high < 0.7
    assert (lift.bandit_impressions, lift.holdout_impressions) == (900_000, 100_000)


def test_a_holdout_that_began_late_is_compared_with_its_own_time_and_is_not_lopsided():
    tally = Tally(state={"holdout_since": START + 300 * 60_000}, holdout=0.5).run(300, [2000, 0], 0.1, group="bandit")
    assert split(tally, 20, 1000, 1000).report().lift.estimate == pytest.approx(0.5, 0.02)


@pytest.mark.parametrize("sound_minutes", [0, 200])
def test_a_lopsided_holdout_gets_a_notice_and_no_lift(sound_minutes):
    report = split(split(Tally(holdout=0.5, seed=0), sound_minutes, 500, 500), 5, 610, 390).report()
    assert (report.no_lift, report.lift.estimate, report.lift.low) == ("lopsided", None, None)
    assert "not the 50% that is set" in report.notices[0]


def test_one_heavy_user_neither_tilts_the_holdout_nor_makes_a_lift():
    tally = split(Tally(holdout=0.5, seed=0), 10, 500, 500, (0.02, 0.02)).show([3000, 0], 0.2, group="bandit", lot=3)
    report = tally.report()
    assert report.no_lift is None
    assert report.lift.low < 0 < report.lift.high


@pytest.mark.parametrize(
    ("tally", "reason", "sentence"),
    [
        (Tally().show([900, 900], 0.1), "no_holdout", ""),
        (Tally(holdout=0.1).show([900, 900], 0.1), "no_groups", "no impression carries its decision's `group`"),
        (split(Tally(holdout=0.5), 1, 200, 200, (0.005, 0.025)), "too_few", "too few clicks"),
        (Tally(holdout=0.1), "too_few", "too few clicks"),
    ],
)
def test_it_says_why_there_is_no_lift(tally, reason, sentence):
    report = tally.report()
    assert report.no_lift == reason
    assert sentence in (wording.lift(report) or "")
