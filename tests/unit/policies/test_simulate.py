import json

import pytest
from click.testing import CliRunner

from adbandit.cli.main import main
from tests.support.browser import PHONE, Tab, chromium

OWN_FILE = """
rounds = 30000
batch = 200
visitors_per_second = 20
rates = [0.010, 0.012, 0.020]
click_delay = "1m"
tide = { low = 0.5, high = 1.5, every = 2500 }
[[change]]
at = 15000
rates = [0.010, 0.012, 0.010, 0.025]
"""


def run(*arguments):
    return CliRunner().invoke(main, ["simulate", *map(str, arguments)])


def results(*arguments):
    outcome = run(*arguments, "--json")
    assert outcome.exit_code == 0, outcome.output
    return json.loads(outcome.stdout)["results"]


def write(directory, text, name="own.toml"):
    (directory / name).write_text(text)
    return directory / name


def test_restaurants_give_the_classic_table():
    table = {
        "n=3 d=0.5": [33.3, 10.7, 5.6, 4.8],
        "n=3 d=0.1": [33.3, 0.4, 3.7, 0.4],
        "n=10 d=0.5": [45.1, 13.5, 10.8, 8.3],
        "n=10 d=0.1": [45.0, 4.2, 6.3, 1.8],
        "n=100 d=0.5": [49.5, 22.7, 24.1, 21.2],
        "n=100 d=0.1": [49.5, 18.9, 20.8, 17.5],
    }
    for row in results("restaurants", "--runs", 400):
        expected = table[row["scenario"]][["random", "greedy", "epsilon-greedy", "ucb1"].index(row["policy"])]
        error = 100 * row["regret_se"] / row["optimum"]
        assert 100 * row["regret_share"] == pytest.approx(expected, abs=0.15 + 3.5 * error), row


def test_an_even_split_loses_what_the_file_implies(tmp_path):
    [row] = results(write(tmp_path, OWN_FILE), "--policy", "random", "--runs", 50)
    assert row["optimum"] == pytest.approx(15_000 * (0.020 + 0.025))
    assert row["regret"] == pytest.approx(15_000 * (0.006 + 0.01075), rel=0.005)


def test_a_seed_fixes_the_result_whatever_else_is_compared(tmp_path):
    def thompson(policies, seed):
        return results(write(tmp_path, OWN_FILE), "--policy", policies, "--runs", 3, "--seed", seed)[-1]

    assert thompson("thompson", 1) == thompson("auto,thompson", 1) != thompson("thompson", 2)


def test_a_policy_learns_nothing_from_clicks_that_have_not_come(tmp_path):
    text = 'rounds = 5000\nrates = [0.1, 0.3]\nclick_delay = "{}"'
    prompt, never = (results(write(tmp_path, text.format(delay)), "--policy", "auto")[0] for delay in ("0s", "999d"))
    assert prompt["regret"] < 50
    assert never["regret"] == pytest.approx(500, rel=0.05)


def test_auto_beats_the_textbook_on_live_traffic():
    auto, *others = results("live", "--policy", "auto,thompson,epsilon-greedy", "--runs", 300, "--batch", 1000)
    assert auto["regret"] < 0.62 * min(row["regret"] for row in others)


@pytest.mark.parametrize("scenario", ["steady", "outage", "high", "value"])
def test_auto_is_no_worse_than_thompson_elsewhere(scenario):
    auto, thompson = results(scenario, "--policy", "auto,thompson", "--runs", 400, "--batch", 1000, "--rounds", 200_000)
    assert auto["regret"] < thompson["regret"]


def test_a_rarely_clicked_ad_that_is_worth_more_wins(tmp_path):
    text = "rounds = 100000\nbatch = 500\nrates = [0.05, 0.002]\nvalues = [1, 75]\nvalue_spread = 0.5"
    for row in results(write(tmp_path, text), "--policy", "thompson,auto"):
        assert row["regret_share"] < 0.1, row


def test_the_ads_file_gives_its_known_results(data):
    path = data / "Ads_CTR_Optimisation.csv"
    [ucb] = results(path, "--policy", "ucb", "--batch", 1, "--runs", 1)
    assert (ucb["optimum"] - ucb["regret"], ucb["regret_se"]) == (2178, None)
    random, thompson, auto = results(path, "--policy", "random,thompson,auto", "--runs", 200)
    assert 2695 - random["regret"] == pytest.approx(1239, abs=8)
    assert 2695 - thompson["regret"] == pytest.approx(2593, abs=10)
    assert auto["regret"] < thompson["regret"]


def test_each_run_takes_one_test_of_a_totals_file(tmp_path):
    text = "test_id,arm,impressions,clicks\na,x,50,1\na,y,100,4\na,x,50,1\nb,x,10,1\nb,y,10,1\nb,z,10,1\nc,x,9,9\n"
    [row] = results(write(tmp_path, text, "tests.csv"), "--policy", "random", "--runs", 10, "--rounds", 10_000)
    assert row["optimum"] == pytest.approx((400 + 1000) / 2)
    assert row["regret"] == pytest.approx((100 + 0) / 2, rel=0.02)


def test_the_table_and_the_plot_show_a_name_as_text(tmp_path):
    path = write(tmp_path, OWN_FILE, "[red]<b>.toml")
    outcome = run(path, "--policy", "random,ucb", "--runs", 2, "--html", tmp_path / "plot.html")
    assert "[red]<b>" in outcome.stdout
    assert "[red]&lt;b&gt;" in (tmp_path / "plot.html").read_text().replace("\\u0026", "&")


def test_the_plot_has_a_title_fits_a_phone_and_offers_no_upload(tmp_path):
    run(write(tmp_path, OWN_FILE), "--policy", "random,ucb", "--runs", 2, "--html", tmp_path / "plot.html")
    with chromium() as browser:
        tab = Tab(browser, PHONE)
        tab.page.goto((tmp_path / "plot.html").as_uri())
        buttons = tab.page.locator(".modebar-btn")
        buttons.first.wait_for(state="attached")
        titles = buttons.evaluate_all("buttons => buttons.map(button => button.dataset.title)")
        assert [title.split()[0] for title in titles] == ["Zoom", "Pan", "Reset", "Download"]
        assert "regret" in tab.page.title()
        assert tab.page.locator("meta[name=viewport]").count() == 1
        assert tab.page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
        assert (len(tab.requests), tab.problems) == (1, [])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("rates = [0.1]", "rounds"),
        ("rounds = 9\nrates = [1.5]", "rates[0]"),
        ("rounds = 9\nrates = [nan]", "rates[0]"),
        ("rounds = 9\nrates = [0.1]\nrate = 1", "unknown field `rate`"),
        ("rounds = 9\nrates = [0.1]\nclick_delay = 'soon'", "click_delay"),
        ("rounds = 9\nrates = [0.9]\ntide = {low = 1, high = 2, every = 3}", "above 1"),
        ("rounds = 9\nrates = [0.1, 0.2]\n[[change]]\nat = 3\nrates = [0.1]", "fewer `rates`"),
        ("rounds = 9\nrates = [0.1]\n[[change]]\nat = 30\nrates = [0.1]", "below `rounds`"),
        ("rounds = 9\nrates = [0.1]\nvalues = [1, 2]", "`values`"),
        ("rounds = 1000000000\nbatch = 1\nrates = [0.1]", "batches"),
        ("rounds = 9\nrates = [0.1]\nviews_per_user = 500", "`views_per_user`"),
        ("rounds = = 9", "not valid TOML"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, text, message):
    outcome = run(write(tmp_path, text))
    assert outcome.exit_code == 1
    assert message in outcome.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["lvie"], "neither a file nor one of"),
        (["live", "--policy", "best"], "no policy 'best'"),
        (["live", "--policy", "discounted-thompson:0"], "no policy"),
        (["live", "--min-share", 0.5], "adds up to over 1"),
        (["context", "--holdout", 0.5], "do not apply"),
        (["restaurants", "--ads", 4], "--ads applies to"),
    ],
)
def test_bad_arguments_are_refused_with_their_cause(arguments, message):
    assert message in run(*arguments).stderr
