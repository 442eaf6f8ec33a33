from threading import Event
from unittest.mock import patch

from monitoring.metrics.stored import StoredMetrics
from tests.support.cluster import eventually, impression
from tests.support.rig import Rig


def scrape(metrics):
    samples = (sample for family in metrics.collect() for sample in family.samples)
    return {(sample.name.removeprefix("adbandit_"), *sample.labels.values()): sample.value for sample in samples}


def test_a_lopsided_holdout_shows_and_features_are_no_labels():
    rig = Rig(ads={"arms": ["a", "b"], "holdout": 0.5, "context": ["device"], "ads": {"a": {"budget": 4000}}})
    groups = ["bandit"] * 1220 + ["holdout"] * 780
    rig.send(impression(view, "a", group=group, context={"device": "phone"}) for view, group in enumerate(groups))
    rig.drain()
    series = scrape(StoredMetrics(rig.services))
    assert (series["holdout_lopsided", "ads"], series["arm_budget_used", "ads", "a"]) == (1, 0.5)
    assert not [key for key in series if "phone" in key or "lift" in key]


def test_a_deleted_experiment_leaves_no_series_and_no_counts():
    rig = Rig(ads={"arms": ["a", "b"]})
    rig.observe("a", 10, 1)
    metrics, experiment = StoredMetrics(rig.services), rig.services.catalog.require("ads")
    assert scrape(metrics)["arm_clicks", "ads", "a"] == 1
    rig.operations.delete("ads")
    rig.drain()
    assert not [key for key in scrape(metrics) if "ads" in key]
    assert experiment.token not in metrics._replica._copies
    assert metrics._decider.fits.find(experiment) is None


def test_a_hung_redis_is_reported_and_does_not_hang_the_scrape():
    rig, answers = Rig(ads={"arms": ["a", "b"]}), Event()
    metrics, store = StoredMetrics(rig.services), rig.services.store
    read = store.read
    with patch.object(store, "read", side_effect=lambda bookmarks: answers.wait() and read(bookmarks)) as hung:
        try:
            assert scrape(metrics) == scrape(metrics) == {("redis_up",): 0}
            assert hung.call_count == 1
        finally:
            answers.set()
        eventually(lambda: scrape(metrics)["redis_up",])
