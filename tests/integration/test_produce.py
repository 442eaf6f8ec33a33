"""Files that overlap, through the command, on real Kafka and Redis."""

from pathlib import Path

CASES = Path(__file__).parents[1] / "unit" / "files" / "cases"


def write_log(path, days, missing=None):
    """Each day's rows are numbered from 1. Every tenth has a click."""
    rows = [
        f"{row},2026-03-0{day}T10:{row // 60:02}:{row % 60:02},{'ab'[row % 2]},{int(row % 10 == 0)},{row % 3}\n"
        for day in days
        for row in range(1, 1002)
        if row != missing
    ]
    path.write_text("id,time,ad,click,size\n" + "".join(rows))
    return path


def test_overlapping_files_count_each_row_once(cluster, tmp_path):
    cluster.run("produce", CASES / "overlap_week1.csv", "--experiment", "totals")
    said = cluster.run("produce", CASES / "overlap_week2.csv", "--experiment", "totals").stdout
    assert "Sent 2 new rows to 'totals'. 2 rows had been sent before" in said
    (tmp_path / "undated.csv").write_text("ad,impressions,clicks\na,5,1\n")
    assert "--overlap replace" in cluster.fail("produce", tmp_path / "undated.csv", "--experiment", "totals")
    for day, missing in ((1, 7), (2, 501)):
        cluster.run(
            "produce", write_log(tmp_path / "day.csv", [day], missing), "--experiment", "days", "--context", "size"
        )
    cluster.drain()
    reports = cluster.report("totals"), cluster.report("days")
    assert [(report["impressions"], report["clicks"]) for report in reports] == [(4000, 60), (2000, 200)]


def test_runs_at_the_same_time_count_shared_rows_once(cluster, tmp_path):
    paths = [write_log(tmp_path / f"{day}.csv", [day, day + 1]) for day in (1, 2, 3)]
    runs = [cluster.start("produce", path, "--experiment", "ads", "--id-column", "none") for path in paths]
    assert [run.wait() for run in runs] == [0, 0, 0]
    cluster.drain()
    report = cluster.report("ads")
    assert (report["impressions"], report["clicks"]) == (4004, 400)
