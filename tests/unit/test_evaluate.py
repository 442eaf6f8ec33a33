"""`adbandit evaluate`, against logs whose truth is known."""

import json

import numpy as np
import pytest
from click.testing import CliRunner

from adbandit.cli.main import main
from adbandit.evaluate.evaluation import DEFAULT_POLICIES, judge
from adbandit.evaluate.logged import Logged
from adbandit.evaluate.replay import replay
from optimizer.policies import POLICIES

RATES = np.array([0.02, 0.04, 0.06, 0.12])
EVEN = np.full(4, 0.25)
SKEWED = np.array([0.6, 0.25, 0.1, 0.05])


def simulated(rng, shares, rows, valued=False):
    arms = rng.choice(len(shares), rows, p=shares)
    clicks = rng.random(rows) < RATES[arms]
    rewards = clicks * (rng.lognormal(-0.5, 1, rows) if valued else 1.0)
    times = 10**12 + 1000 * np.arange(rows)
    reward = "value" if valued else "click"
    return Logged(len(shares), arms, clicks, rewards, reward, shares[arms], times, None, "weighting", [])


def run(*arguments):
    return CliRunner().invoke(main, ["evaluate", *map(str, arguments)])


def results_of(*arguments):
    outcome = run(*arguments, "--json")
    assert outcome.exit_code == 0, outcome.output
    return {result["policy"]: result for result in json.loads(outcome.stdout)["results"]}


@pytest.fixture
def write(tmp_path):
    def write(**columns):
        rows = zip(*columns.values(), strict=True)
        path = tmp_path / "log.csv"
        path.write_text("\n".join(",".join(map(str, row)) for row in [columns, *rows]))
        return path

    return write


def test_the_published_figures_for_the_thompson_log(data):
    results = results_of(data / "obd_bts_men.csv.gz", "--policy", "random")
    random = results["random"]
    assert (round(random["ips"], 7), round(random["snips"], 7)) == (0.0030086, 0.0031894)
    assert round(random["effective_samples"], 1) == 655.7
    assert len(results) == 35
    assert not any(result["rank"] for result in results.values())


def test_forty_six_clicks_rank_nothing(data):
    assert "nothing is ranked" in run(data / "obd_random_men.csv.gz").stdout


@pytest.mark.parametrize("valued", [False, True])
@pytest.mark.parametrize("shares", [EVEN, SKEWED], ids=["even", "skewed"])
def test_intervals_cover_the_truth(shares, valued):
    rng = np.random.default_rng(1)
    covered = [
        result.low <= truth <= result.high
        for _ in range(400)
        for result, truth in zip(judge(simulated(rng, shares, 4000, valued), "abcd", [], 0), RATES, strict=True)
    ]
    assert 0.93 <= np.mean(covered) <= 0.99


@pytest.mark.parametrize("name", ["random", "epsilon-greedy"])
def test_intervals_cover_what_a_policy_s_choices_were_worth(name):
    rng, covered = np.random.default_rng(2), []
    for _ in range(150):
        logged = simulated(rng, SKEWED, 1000)
        served = replay(POLICIES[name], logged, np.random.default_rng([0, 1]))
        truth = np.diff(served.starts, append=len(logged)) @ served.shares @ RATES / len(logged)
        result = judge(logged, "abcd", [name], 0)[0]
        covered.append(result.low <= truth <= result.high)
    assert np.mean(covered) >= 0.93


@pytest.mark.parametrize("name", POLICIES)
def test_a_policy_never_sees_ahead(name):
    logged = simulated(np.random.default_rng(3), EVEN, 1200)
    before = replay(POLICIES[name], logged, np.random.default_rng(0)).chances
    logged.clicks[600:], logged.rewards[600:] = True, 1
    assert (replay(POLICIES[name], logged, np.random.default_rng(0)).chances[:601] == before[:601]).all()


def test_a_uniform_log_is_replayed(write):
    log = simulated(np.random.default_rng(4), EVEN, 40_000)
    results = results_of(write(ad=log.arms, click=log.clicks))
    assert list(results)[: len(DEFAULT_POLICIES)] == DEFAULT_POLICIES
    assert results["random"]["snips"] == pytest.approx(log.clicks.mean())
    assert results["always 3"]["snips"] == pytest.approx(log.clicks[log.arms == 3].mean())
    assert results["thompson"]["low"] > 0.1 > results["random"]["high"]
    assert results["thompson"]["learned_from"] == pytest.approx(10_000, rel=0.05)
    assert results["always 0"]["rank"] == len(results)


def test_the_order_of_rows_is_the_order_of_their_times(write):
    log = simulated(np.random.default_rng(5), EVEN, 4000)
    forward = results_of(write(ad=log.arms, click=log.clicks, time=log.times), "--policy", "thompson")
    backward = write(ad=log.arms[::-1], click=log.clicks[::-1], time=log.times[::-1])
    assert results_of(backward, "--policy", "thompson")["thompson"] == pytest.approx(forward["thompson"])


@pytest.mark.parametrize("key", ["arms", "clicks"])
def test_a_sorted_log_is_shuffled(write, key):
    log = simulated(np.random.default_rng(6), EVEN, 20_000)
    order = np.argsort(getattr(log, key), kind="stable")
    path = write(ad=log.arms[order], click=log.clicks[order])
    assert "shuffled" in run(path, "--policy", "random").stderr
    assert 0.09 < results_of(path, "--policy", "thompson")["thompson"]["snips"] < 0.13


@pytest.mark.parametrize("arms", [np.tile([0, 0, 0, 1], 500), np.repeat([0, 1], 1000)], ids=["more", "in turn"])
def test_an_uneven_log_without_probabilities_gives_no_estimate(write, arms):
    path = write(ad=arms, click=np.arange(2000) % 5 == 0, time=10**12 + np.arange(2000))
    assert {(one["snips"], one["reliable"], one["rank"]) for one in results_of(path).values()} == {(None, False, None)}
    assert "can't support an estimate" in run(path).stdout


def test_an_ad_that_the_logger_gave_up_on_is_not_spoken_for(write):
    rng = np.random.default_rng(7)
    early, late = simulated(rng, EVEN, 2000), simulated(rng, np.array([0, 0.3, 0.3, 0.4]), 18_000)
    arms, clicks, chances = (
        np.append(getattr(early, name), getattr(late, name)) for name in ("arms", "clicks", "probabilities")
    )
    results = results_of(write(ad=arms, click=clicks, probability=chances), "--policy", "random")
    assert [results[name]["reliable"] for name in ("random", "always 0", "always 3")] == [False, False, True]
    assert results["random"]["low"] < RATES.mean() < results["random"]["high"]


def test_the_holdout_speaks_where_the_policy_was_deterministic(write):
    rng = np.random.default_rng(8)
    held = rng.random(30_000) < 0.2
    arms = np.where(held, rng.integers(4, size=len(held)), 3)
    path = write(
        arm=arms,
        click=rng.random(len(held)) < RATES[arms],
        probability=np.where(held, 0.25, 1),
        group=np.where(held, "holdout", "bandit"),
    )
    results = results_of(path, "--policy", "random")
    random = results["random"]
    assert (random["reliable"], random["holdout_only"], results["always 3"]["holdout_only"]) == (True, True, False)
    assert random["low"] < RATES.mean() < random["high"]


def test_many_equal_ads_are_not_ranked(write):
    rng = np.random.default_rng(9)
    path = write(ad=rng.integers(200, size=60_000), click=rng.random(60_000) < 0.2)
    results = results_of(path, "--policy", "random").values()
    assert {(result["reliable"], result["rank"]) for result in results} == {(True, None)}


def test_value_and_rows_with_no_probability(write):
    path = write(ad="aabbb", click=[1, 0, 1, 1, 1], value=[8, "", 1, 1, 99], probability=[0.5] * 4 + [""])
    results = results_of(path, "--reward", "value", "--policy", "random")
    assert [results[name]["ips"] for name in ("random", "always a", "always b")] == [2.5, 4, 1]
    assert "1 row with a blank or zero probability" in run(path).stderr


def test_context_reaches_the_policy(write):
    rng = np.random.default_rng(11)
    arms, mobile = rng.integers(2, size=(2, 20_000))
    path = write(ad=arms, click=rng.random(20_000) < np.where(arms == mobile, 0.3, 0.1), mobile=mobile)
    assert results_of(path, "--policy", "auto")["auto"]["snips"] == pytest.approx(0.2, abs=0.02)
    assert results_of(path, "--policy", "auto", "--context", "mobile")["auto"]["snips"] > 0.28


def test_a_sticky_repeat_is_no_draw(write):
    path = write(arm="abbb", click=[1, 0, 1, 1], probability=[0.5, 0.5, 1, 1], sticky=["", "", True, True])
    assert results_of(path, "--policy", "random")["always b"]["snips"] == 0
    assert "2 repeats of a sticky ad" in run(path).stderr


def test_one_user_s_clicks_rank_nothing(write):
    rng = np.random.default_rng(12)
    arms, clicks = np.append(rng.integers(2, size=8000), [1] * 150), np.append(rng.random(8000) < 0.03, [True] * 150)
    path = write(ad=arms, click=clicks, user=[*range(8000), *["bot"] * 150], probability=[0.5] * 8150)
    assert not results_of(path, "--policy", "random")["always 1"]["rank"]
    assert results_of(path, "--policy", "random", "--user-column", "none")["always 1"]["rank"] == 1


def test_conversions_and_refunds(write):
    path = write(ad="aabb", click=[1, 0, 1, 1], conversions=[2, 1, 0, 0], value=[8, 2, -3, 1])
    assert results_of(path, "--reward", "conversion")["always a"]["snips"] == 1.5
    by_value = results_of(path, "--reward", "value")
    assert (by_value["always a"]["snips"], by_value["always b"]["snips"]) == (5, -1)


def test_names_stay_text_in_the_terminal(write):
    output = run(write(ad=["[red]x", "\x1b[2J", *map(str, range(10**9, 10**9 + 15))], click=[0] * 17)).stdout
    assert "[red]x" in output
    assert "\x1b" not in output


@pytest.mark.parametrize(
    ("columns", "arguments", "cause"),
    [
        ({"A": [0, 1], "B": [1, 1]}, [], "needs a log"),
        ({"ad": "a", "impressions": [9], "clicks": [1]}, [], "needs a log"),
        ({"ad": "a", "click": [1]}, ["--policy", "random,best"], "no policy 'best'"),
        ({"ad": "a", "click": [1]}, ["--reward", "value"], "--value-column"),
        ({"ad": "a", "click": [1], "probability": [0]}, [], "Every probability is 0"),
    ],
)
def test_mistakes_are_named(write, columns, arguments, cause):
    outcome = run(write(**columns), *arguments)
    assert (outcome.exit_code, outcome.stdout) == (1, "")
    assert cause in outcome.stderr


def test_a_policy_that_uses_history_gets_the_rows_that_it_learned_from():
    seen = []

    class Historian(POLICIES["random"]):
        uses_history = True

        def shares(self, eligible, batch):
            history = self.evidence.history
            assert history.impressions.sum(0) == pytest.approx(self.evidence.impressions)
            assert history.clicks.sum(0) == pytest.approx(self.evidence.hits)
            seen.append(self.evidence.now)
            return super().shares(eligible, batch)

    logged = simulated(np.random.default_rng(10), SKEWED, 20_000)
    served = replay(Historian, logged, np.random.default_rng(0))
    assert seen == logged.times[served.starts].tolist()
