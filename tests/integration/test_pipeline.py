"""Separate `apply`, `optimize` and `produce` processes on real Kafka and Redis."""

import csv
import json
import time

import pytest
from confluent_kafka.admin import NewTopic

from tests.support.cluster import click, eventually, impression, request
from tests.support.oracle import answers
from tests.support.textbook import ADS_SHOWN, ucb_choices, write_matrix


@pytest.mark.timeout(400)
def test_ucb_gives_the_published_result_on_four_partitions(cluster, data):
    cluster.apply(ads={"arms": [f"Ad {number}" for number in range(1, 11)], "policy": "ucb"})
    assert len(cluster.admin().list_topics(cluster.events, 10).topics[cluster.events].partitions) == 4
    cluster.worker()
    cluster.run("produce", data / "Ads_CTR_Optimisation.csv", "--experiment", "ads")
    cluster.catch_up()
    report = cluster.report("ads")
    assert (report["clicks"], report["best_arm"]) == (2178, "Ad 5")
    assert [arm["impressions"] for arm in report["arms"]] == ADS_SHOWN


def test_two_workers_make_the_textbooks_choices_one_by_one(cluster, tmp_path):
    outcomes = write_matrix(tmp_path / "ads.csv", 300, 6)
    cluster.apply(ads={"arms": [f"Ad {number}" for number in reversed(range(6))], "policy": "ucb"})
    workers = cluster.worker(), cluster.worker("--kafka-client", "confluent")
    eventually(lambda: all(worker.partitions() for worker in workers))
    cluster.run("produce", tmp_path / "ads.csv", "--experiment", "ads", "--kafka-client", "confluent")
    expected = ucb_choices([visitor[::-1] for visitor in outcomes])
    assert [arms[0] for arms in answers(cluster).values()] == [f"Ad {5 - choice}" for choice in expected]


def test_each_run_is_a_new_crowd_and_a_missing_experiment_is_created(cluster, tmp_path):
    write_matrix(tmp_path / "ads.csv", 500, 3)
    cluster.worker().ready()
    assert "Created experiment" in cluster.run("produce", tmp_path / "ads.csv", "--experiment", "new").stderr
    started = time.monotonic()
    cluster.run("produce", tmp_path / "ads.csv", "--experiment", "new", "--rate", 250)
    assert time.monotonic() - started > 499 / 250
    cluster.catch_up()
    report = cluster.report("new")
    assert report["impressions"] == 1000
    assert not any(report["events"].values())


def test_a_file_that_does_not_fit_sends_nothing(ads, tmp_path):
    path = tmp_path / "ads.csv"
    path.write_text("a,b,z\n1,0,0\n")
    assert "no arm named 'z'; the file has no column for 'c'" in ads.fail("produce", path, "--experiment", "ads")
    path.write_text("a,b,c\n1,0,0\n0,maybe,0\n1,0,0\n")
    assert "line 3" in ads.fail("produce", path, "--experiment", "ads")
    assert ads.read("events") == []


def test_no_optimizer_is_a_clear_error(cluster, tmp_path):
    write_matrix(tmp_path / "ads.csv", 5, 2)
    assert "No optimizer answered" in cluster.fail("produce", tmp_path / "ads.csv", "--experiment", "e", "--timeout", 1)


def test_undelivered_records_are_a_clear_error(cluster, tmp_path):
    cluster.administer("create_topics", [NewTopic(cluster.events, 1, 1, config={"max.message.bytes": "100"})])
    (tmp_path / "log.csv").write_text("ad,click\na,1\nb,0\n")
    assert "0 of 2 rows were delivered" in cluster.fail("produce", tmp_path / "log.csv", "--experiment", "ads")


def test_the_demo_on_servers_leaves_nothing_behind(cluster, kafka, redis, tmp_path):
    write_matrix(tmp_path / "ads.csv", 400, 3)
    done = cluster.run("demo", tmp_path / "ads.csv", "--kafka", kafka.address, "--redis", redis.url, "--json")
    assert json.loads(done.stdout)["impressions"] == 400
    assert redis.client().keys("adbandit-demo-*") == []
    eventually(lambda: not [name for name in cluster.admin().list_topics(timeout=10).topics if "demo" in name])


def test_files_count_once_and_survive_a_rebuild(cluster, data):
    for _ in range(2):
        cluster.run("produce", data / "obd_bts_men.csv.gz", "--experiment", "log")
        assert "Line 6" in cluster.run("produce", data / "campaign_daily.csv", "--experiment", "totals").stderr
    cluster.drain()
    for _ in range(2):
        reports = cluster.report("log"), cluster.report("totals")
        assert [(r["impressions"], r["clicks"]) for r in reports] == [(10_000, 69), (3_177_233, 154_303)]
        cluster.run("rebuild")
    assert "separate tests" in cluster.fail("produce", data / "upworthy.csv", "--experiment", "mixed")


def test_a_large_log_counts_once_after_an_interrupted_run(ads, tmp_path):
    path = tmp_path / "log.csv"
    path.write_text("ad,click\n" + "a,0\nb,1\nc,0\n" * 60_000)
    interrupted = ads.start("produce", path, "--experiment", "ads")
    eventually(ads.lag)
    interrupted.kill()
    assert ads.lag() < 240_000
    ads.run("produce", path, "--experiment", "ads")
    ads.drain("--kafka-client", "confluent")
    assert [(arm["impressions"], arm["clicks"]) for arm in ads.report("ads")["arms"]] == [
        (60_000, 0),
        (60_000, 60_000),
        (60_000, 0),
    ]
    assert "Traceback" not in interrupted.output


def test_two_logs_that_both_number_their_rows_both_count(cluster, tmp_path):
    for day, clicks in enumerate(["1,0,0", "0,1,1"]):
        rows = "".join(f"{number},a,{click}\n" for number, click in enumerate(clicks.split(","), 1))
        (tmp_path / f"{day}.csv").write_text(f"id,ad,click\n{rows}")
        cluster.run("produce", tmp_path / f"{day}.csv", "--experiment", "ads")
    cluster.drain()
    report = cluster.report("ads")
    assert (report["impressions"], report["clicks"]) == (6, 3)


def test_an_export_equals_the_report_and_can_be_evaluated(cluster, tmp_path):
    arms = ["=1+1", 'Café, "été"']
    cluster.apply(ads={"arms": arms, "reward": "value"}, other={"arms": arms})
    now = int(time.time() * 1000)
    events = [impression(view, arms[view % 2], probability=0.5, group="bandit", ts=now) for view in range(400)]
    events += [click(view, value=1.5, ts=now + (view > 200) * 7_200_000) for view in range(0, 400, 3)]
    cluster.send(
        [*events, *events[::7], request(1), click("orphan", value=1), impression(1, arms[0], "other"), b"junk"]
    )
    cluster.drain()
    path = tmp_path / "export.csv"
    assert "The report has" not in cluster.run("export", "ads", "--output", path).stderr
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    report = cluster.report("ads")
    totals = len(rows), sum(int(row["click"]) for row in rows), sum(float(row["value"] or 0) for row in rows)
    assert totals == (report["impressions"], report["clicks"], report["reward"]) == (400, 67, 100.5)
    assert {row["arm"] for row in rows} == {"'=1+1", arms[1]}
    results = json.loads(cluster.run("evaluate", path, "--json").stdout)["results"]
    by_policy = {result["policy"]: result["ips"] for result in results}
    assert by_policy["random"] == pytest.approx(67 / 400)
    assert "always =1+1" in by_policy


def test_doctor_says_what_to_change(cluster):
    assert "`adbandit apply` creates them" in cluster.run("doctor", check=False).stdout
    assert "Dry run" in cluster.apply("--dry-run", ads={"arms": ["a"]})
    assert "no experiment named 'ads'" in cluster.fail("report", "ads")
    cluster.apply(ads={"arms": ["a"]})
    assert {check["status"] for check in json.loads(cluster.run("doctor", "--json").stdout)["checks"]} == {"ok"}
    cluster.apply(slow={"arms": ["a"], "window": "45d"})
    cluster.send([impression(1, "a")])
    done = cluster.run("doctor", check=False)
    assert done.returncode == 1
    assert "Raise its retention.ms" in done.stdout
    assert "Start a worker" in done.stdout
