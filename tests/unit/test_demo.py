"""The embedded demo, through the command."""

import json
from contextlib import closing
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from adbandit.cli.main import main
from adbandit.cli.output import console as new_console
from adbandit.runtime.demo import create_experiment, demo_services, run_demo
from monitoring.report.breakdown import breakdown
from monitoring.report.listing import listing
from monitoring.report.terminal import print_listing
from optimizer.encoding import encode
from optimizer.experiments.experiment import Definition, Experiment
from optimizer.experiments.operations import Operations
from optimizer.worker.step import Worker
from producer.files import FileOptions
from producer.replay import Replay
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


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("refund", {"impressions": 3, "clicks": 2, "value": 20}),
        ("google_interactions", {"impressions": 3000, "clicks": 1590, "conversions": 3, "dated": False}),
        ("row_clicks_over_impressions", {"impressions": 700, "clicks": 12, "dated": True}),
        ("one_user_many_clicks", {"impressions": 4080, "clicks": 160, "winner": None}),
    ],
)
def test_the_report_of_a_case(name, expected):
    report = demo(Path(__file__).parent / "files" / "cases" / f"{name}.csv")
    assert {key: report[key] for key in [*expected, "file"]} == {**expected, "file": f"{name}.csv"}


def test_a_report_names_the_rows_left_out(tmp_path):
    (tmp_path / "log.csv").write_text("ad,click\na,1\nb,0\nTotal,1\n")
    assert "Line 4: left out, as a row of totals." in demo(tmp_path / "log.csv")["notices"]


def test_hillstrom_by_feature(data):
    replay = Replay.open(data / "hillstrom.csv.gz", FileOptions(context=("womens", "channel")))
    report, timeline = run_demo(replay, "auto", None, 0, None, lambda done: None)
    rows = json.loads(encode(breakdown(timeline.experiment, timeline.counts, "womens").rows))
    found = {row["womens"]: (row["clicks"], row["impressions"]) for row in rows if row["arm"] == "Womens E-Mail"}
    assert found == {"1": (2171, 11_765), "0": (1067, 9622)}
    assert (report.impressions, report.clicks) == (64_000, 3894 + 3238 + 2262)


def test_a_matrix_with_context_finds_each_visitor_s_ad(tmp_path):
    rng = np.random.default_rng(0)
    mobile = rng.random(4000) < 0.5
    outcomes = rng.random((4000, 2)) < np.where(mobile[:, None], [0.4, 0.1], [0.1, 0.4])
    rows = "".join(f"{a:d},{b:d},{flag:d}\n" for (a, b), flag in zip(outcomes.tolist(), mobile.tolist(), strict=True))
    (tmp_path / "ads.csv").write_text(f"A,B,mobile\n{rows}")
    report = demo(tmp_path / "ads.csv", "--context", "mobile", "--seed", 1)
    assert [arm["arm"] for arm in report["arms"]] == ["A", "B"]
    assert report["clicks"] > 0.36 * 4000


def test_endless_visitors_outlast_an_archived_experiment():
    replay = Replay.open(None, FileOptions())
    with demo_services(None) as services, closing(Worker(services, np.random.default_rng(0))) as worker:
        experiment = create_experiment(services, replay, "auto")
        sending, served = iter(replay.send(services, experiment)), []
        for change in (Operations(services).archive, Operations(services).resume):
            change(experiment.name)
            services.fresh_catalog()
            for done in islice(sending, 5):
                worker.step(0)
                served.append(done)
    assert experiment.features == ("device", "country")
    assert served[4] == 0 < served[-1]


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
        (["demo", "--context", "device"], "--context names columns of a file"),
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
