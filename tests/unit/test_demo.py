"""The embedded demo, through the command."""

import json

import numpy as np
import pytest
from click.testing import CliRunner

from adbandit.cli.main import main
from adbandit.cli.output import console as new_console
from monitoring.report.listing import listing
from monitoring.report.terminal import print_listing
from optimizer.experiments.experiment import Definition, Experiment
from tests.support.textbook import ADS_SHOWN, ucb_choices, write_matrix


def run(*arguments, **options):
    return CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False, **options)


def demo(*arguments):
    done = run("demo", "--json", *arguments)
    assert done.exit_code == 0, done.output
    return json.loads(done.stdout)


def test_ucb_gives_the_published_result(data):
    report = demo(data / "Ads_CTR_Optimisation.csv", "--policy", "ucb", "--in-flight", 1)
    assert (report["clicks"], report["best_arm"]) == (2178, "Ad 5")
    assert [arm["impressions"] for arm in report["arms"]] == ADS_SHOWN
    assert [arm["clicks"] for arm in report["arms"]] == [120, 47, 7, 38, 1675, 1, 27, 236, 20, 7]


@pytest.mark.parametrize(("visitors", "ads"), [(3, 5), (300, 2), (400, 37)])
def test_ucb_follows_the_textbook_on_other_shapes(tmp_path, visitors, ads):
    outcomes = write_matrix(tmp_path / "ads.csv", visitors, ads)
    report = demo(tmp_path / "ads.csv", "--policy", "ucb")
    assert [arm["impressions"] for arm in report["arms"]] == np.bincount(ucb_choices(outcomes), None, ads).tolist()


@pytest.mark.parametrize(("policy", "mean", "deviation"), [("random", 1239, 32), ("thompson", 2593, 34)])
def test_the_average_over_seeds(data, policy, mean, deviation):
    clicks = [demo(data / "ads_tabs.csv", "--policy", policy, "--seed", seed)["clicks"] for seed in range(5)]
    assert np.mean(clicks) == pytest.approx(mean, abs=3 * deviation / np.sqrt(5))


def test_a_seed_fixes_the_run():
    first, again, other = (demo("--seed", seed) for seed in (1, 1, 2))
    assert first == again
    assert first["arms"] != other["arms"]


def test_the_text_says_what_it_is_and_ignores_servers_in_the_environment():
    done = run("demo", "--policy", "greedy", env={"ADBANDIT_KAFKA": "not a server", "ADBANDIT_REDIS": "none"})
    assert done.exit_code == 0
    for phrase in ("generated", "embedded", "█", "Random choice", "best ad in hindsight", "Click rate"):
        assert phrase in done.output


@pytest.mark.parametrize(
    ("name", "impressions", "clicks"),
    [
        ("obd_random_men.csv.gz", 10_000, 46),
        ("obd_bts_men.csv.gz", 10_000, 69),
        ("campaign_daily.csv", 3_177_233, 154_303),
    ],
)
def test_a_log_or_totals_is_reported_as_logged(data, name, impressions, clicks):
    report = demo(data / name)
    assert (report["impressions"], report["clicks"], report["policy"]) == (impressions, clicks, "logged")
    assert "evaluate" in report["notices"][-1]


def test_a_name_cannot_command_the_terminal():
    console = new_console()
    with console.capture() as captured:
        print_listing(console, listing([Experiment("[red]x\x1b[2J", Definition(("a",)))]))
    output = captured.get()
    assert "[red]x" in output
    assert "\x1b[2J" not in output


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["demo", "--policy", "best"], "no policy 'best'"),
        (["demo", "missing.csv"], "missing.csv"),
        (["demo", "--kafka", "127.0.0.1:1"], "both --kafka and --redis"),
        (["demo", "--html", "missing/page.html"], "missing/page.html"),
        (["produce", "--experiment", "ads"], "CSV file or --generate"),
        (["report", "ads", "--namespace", "a:b"], "--namespace"),
        (["report", "ads", "--kafka", "user:hunter2@127.0.0.1"], "--kafka takes host:port"),
        (["--redis", "redis://:hunter2/x@127.0.0.1", "report", "ads"], "Redis URL is not valid"),
        (["report", "ads", "--kafka-username", "ads"], "ADBANDIT_KAFKA_PASSWORD"),
        (["serve", "--host", "0.0.0.0"], "ADBANDIT_TOKEN"),
    ],
)
def test_a_mistake_gets_one_plain_message(arguments, message):
    done = run(*arguments)
    assert done.exit_code != 0
    assert message in done.stderr
    assert "hunter2" not in done.output
