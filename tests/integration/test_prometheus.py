"""A real Prometheus scrapes real workers, and the dashboards' queries give the report's figures."""

import pytest

from tests.support.cluster import Cluster, click, eventually, impression
from tests.support.deployment import ALERTS, panel_queries
from tests.support.servers import Prometheus, free_port

ARMS = ["bridge", 'the "beach"', "city"]
QUERIES = panel_queries("ads")


class Scraped:
    """A cluster with room for three workers, on ports that Prometheus scrapes."""

    def __init__(self, cluster, prometheus, ports):
        self.cluster, self.prometheus, self._ports = cluster, prometheus, ports
        self.views = 0

    def start_worker(self, place):
        return self.cluster.start("optimize", "--metrics-port", self._ports[place])

    def show(self, count):
        """Sends more views, of which some are clicked and one is sent twice."""
        views = range(self.views, self.views + count)
        self.views += count
        shown = [impression(view, ARMS[view % 7 % 3]) for view in views]
        self.cluster.send([*shown, shown[0], *(click(view) for view in views if view % 5 == 0)])

    def settled_report(self):
        def complete():
            report = self.cluster.report("ads")
            assert (report["impressions"], report["clicks"]) == (self.views, self.views // 5)
            return report

        return eventually(complete)

    def number(self, title):
        return [value for _, value in self.prometheus.query(QUERIES[title, title])]

    def by(self, label, query):
        return {labels.get(label): value for labels, value in self.prometheus.query(query)}

    def per_ad(self, title):
        return self.by("arm", QUERIES[title, "{{arm}}"])

    def pending_alerts(self):
        return set(self.by("alertname", "ALERTS"))


@pytest.fixture
def scraped(kafka, redis, namespace, tmp_path):
    ports = [free_port() for _ in range(3)]
    with (
        Cluster(kafka.address, redis.url, namespace, tmp_path) as cluster,
        Prometheus(*(f"127.0.0.1:{port}" for port in ports), rules=ALERTS) as prometheus,
    ):
        cluster.apply(ads={"arms": ARMS})
        yield Scraped(cluster, prometheus, ports)


def expect_the_report(scraped, workers):
    report = scraped.settled_report()

    def of_arms(field):
        return pytest.approx({arm["arm"]: arm[field] for arm in report["arms"]})

    def agrees():
        assert scraped.number("Workers ready") == [workers]
        assert scraped.by("", "count(adbandit_cumulative_reward)") == {None: workers}
        assert scraped.by("", "min(adbandit_cumulative_reward)") == {None: report["reward"]}
        assert scraped.number("Reward") == [report["reward"]]
        assert scraped.number("Impressions") == [report["impressions"]]
        assert scraped.number("Click rate") == [report["clicks"] / report["impressions"]]
        assert scraped.number("Lag") == [0]
        assert scraped.per_ad("Share of all impressions") == of_arms("share")
        assert scraped.per_ad("Click rate per ad") == of_arms("ctr")
        assert sum(scraped.per_ad("Share being served now").values()) == pytest.approx(1)
        uncounted = QUERIES["Events not counted in $experiment", "{{outcome}}"]
        assert scraped.by("outcome", uncounted) == report["events"]
        assert scraped.by("experiment", "experiment:adbandit_clicks:sum") == {"ads": report["clicks"]}
        assert scraped.pending_alerts() == set()
        return True

    eventually(agrees, every=0.2)


def test_totals_equal_the_report_with_one_worker_with_three_and_after_a_restart(scraped):
    workers = [scraped.start_worker(0)]
    scraped.show(500)
    expect_the_report(scraped, workers=1)

    workers += [scraped.start_worker(1), scraped.start_worker(2)]
    eventually(lambda: all(worker.partitions() for worker in workers))
    scraped.show(700)
    expect_the_report(scraped, workers=3)

    for worker in workers:
        worker.kill()
    eventually(lambda: scraped.pending_alerts() == {"AdbanditNoWorker"})
    assert scraped.number("Workers ready") == [0]
    scraped.show(300)
    scraped.start_worker(0)
    expect_the_report(scraped, workers=1)


def test_a_retired_ad_is_served_no_more_and_a_new_one_starts_at_zero(scraped):
    scraped.start_worker(0)
    scraped.show(500)
    expect_the_report(scraped, workers=1)
    shares = scraped.per_ad("Share of all impressions")
    assert scraped.per_ad("Share being served now")["bridge"] > 0

    scraped.cluster.apply(ads={"arms": [*ARMS[1:], "forest"]})
    eventually(lambda: "forest" in scraped.per_ad("Share being served now"))

    serving = scraped.per_ad("Share being served now")
    assert serving.get("bridge", 0) == 0
    assert serving["forest"] > 0
    assert scraped.per_ad("Share of all impressions") == shares | {"forest": 0}
    for metric in ("adbandit_arm_impressions", "adbandit_arm_clicks"):
        assert scraped.by("arm", f'max_over_time({metric}{{arm="forest"}}[5m])') == {"forest": 0}
