"""Definition files, and what applying one changes."""

from datetime import UTC, datetime

import pytest

from optimizer.errors import AdbanditError
from optimizer.experiments.catalog import Catalog
from optimizer.experiments.definitions import Document, read_document
from optimizer.experiments.experiment import Definition, arm_code
from tests.support.rig import Rig

GOOD = '[experiments.spring]\narms = ["a", "b"]\n'
AD = GOOD + "[experiments.spring.ads.a]\n"
CLICKS = "[sources.clicks]\ntopic = 't'\ntype = 'click'\n"


def read_definitions(path):
    with path.open("rb") as file:
        return read_document(file, str(path)).experiments


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (GOOD + "polcy = 'ucb'", "unknown key 'polcy'. Did you mean 'policy'?"),
        (GOOD.replace("experiments", "experiment"), "Did you mean 'experiments'?"),
        (GOOD + "policy = 'best'", "no policy 'best'"),
        (GOOD + "policy = 'greedy'", "baseline"),
        (GOOD + "window = '1 hour'", "`window`"),
        (GOOD + "window = 3600", "`window`"),
        (GOOD + "window = '0s'", "above zero"),
        (GOOD + "holdout = 10", "`holdout`"),
        (GOOD + "holdout = nan", "`holdout`"),
        (GOOD + "min_share = 0.6", "over 1"),
        (GOOD + "reward = 'clicks'", "`reward`"),
        ("[experiments.spring]\narms = []", "`arms`"),
        ("[experiments.spring]\narms = ['a', 'a']", "'a' twice"),
        (f"[experiments.spring]\narms = {[str(number) for number in range(1001)]}", "1000"),
        ("[experiments.spring]\npolicy = 'ucb'", "`arms`"),
        ("[experiments.'']\narms = ['a']", "1 to 256 characters"),
        ("[experiments]\nspring = 3", "'spring'"),
        ("[experiments.spring\n", "not valid TOML"),
        (GOOD + "timezone = 'Europe/Pariss'", "Did you mean 'Europe/Paris'?"),
        (GOOD + "timezone = '../etc'", "no time zone"),
        (GOOD + "timezone = 'Europe'", "no time zone"),
        (GOOD + "context = ['device', 'day']", "its own 'day'"),
        (GOOD + "context = ['os', 'os']", "'os' twice"),
        (GOOD + f"context = {list('abcdefghi')}", "<= 8"),
        (GOOD + "conversion_window = '2 days'", "`conversion_window`"),
        (GOOD + "fallback = 'a'", "also in `arms`"),
        (GOOD + "sticky = '91d'", "at most 90d"),
        (GOOD + "frequency_cap = { views = 0, per = '1d' }", "`frequency_cap.views`"),
        (GOOD + "frequency_cap = { view = 3, per = '1d' }", "Did you mean 'views'?"),
        (GOOD + "frequency_cap = { views = 3, per = 'day' }", "`frequency_cap.per`"),
        (GOOD + "ads = 3", "a table for each ad"),
        (GOOD + "ads.c.budget = 5", "'c', which `arms` does not list"),
        (GOOD + "fallback = 'c'\nads.c.budget = 5", "no flight or budget"),
        (AD + "buget = 5", "ad 'a': unknown key 'buget'. Did you mean 'budget'?"),
        (AD + f"data.text = '{'x' * 5000}'", "the limit is 4,096"),
        (AD + f"data.list = {'[' * 40}{']' * 40}", "nested more than 32"),
        (AD + "url = 'javascript:alert(1)'", "http or https"),
        (AD + "url = 'shop.example/a'", "http or https"),
        (AD + 'url = "https://shop.example/\\r\\nSet-Cookie:x"', "http or https"),
        (AD + "starts = 09:00:00", "`starts` must be a date"),
        (AD + "starts = 2027-03-02\nends = 2027-03-01", "after `starts`"),
        (CLICKS + "fields = { value = 'v' }", "its `id`"),
        (CLICKS + "fields = { id = 'i', valeu = 'v' }", "Did you mean 'value'?"),
        (CLICKS + "fields = { id = 'a..b' }", "not a path"),
        (CLICKS + "fields = { id = 'a\"b' }", "a quote"),
        (CLICKS + "fields = { id = 'i' }\nformat = 'protobuf'", "`format`"),
        (CLICKS.replace("'click'", "'impression'") + "fields = { id = 'i', arm = 'a' }", "needs an experiment"),
        ("", "no [experiments.NAME] table"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_mistake_is_named(tmp_path, text, message):
    path = tmp_path / "ads.toml"
    path.write_text(text)
    with pytest.raises(AdbanditError) as refused:
        read_definitions(path)
    assert message in str(refused.value)


def test_a_file_saved_by_notepad_is_read(tmp_path):
    path = tmp_path / "ads.toml"
    path.write_text(GOOD, encoding="utf-8-sig", newline="\r\n")
    assert read_definitions(path) == {"spring": Definition(("a", "b"))}


def test_a_flight_with_no_zone_is_in_the_experiments_and_includes_its_last_day(tmp_path):
    path = tmp_path / "ads.toml"
    flight = "ads.a = { starts = 2027-03-01T09:00:00, ends = 2027-03-31, data = { until = 2027-03-31 } }"
    path.write_text(f"{GOOD}timezone = 'Europe/Paris'\n{flight}")
    definitions, operations = read_definitions(path), Rig().operations
    ad = definitions["spring"].ads["a"]
    assert (ad.starts, ad.ends) == (datetime(2027, 3, 1, 8, tzinfo=UTC), datetime(2027, 3, 31, 22, tzinfo=UTC))
    assert [operations.apply(Document(definitions)).changed for _ in range(2)] == [True, False]


def test_apply_says_what_changes_and_undoes_neither_a_pause_nor_an_archive():
    rig = Rig(ads={"arms": ["a", "b"]}, other={"arms": ["x"]})
    catalog = rig.services.catalog
    other = catalog.experiments["other"]
    rig.operations.pause("ads", "b")
    rig.operations.archive("ads")
    assert rig.apply(ads={"arms": ["b", "c"], "holdout": 0.1}) == [
        "ads: add arm 'c'; retire arm 'a'; holdout 0.0 -> 0.1; arm 'b' stays paused; stays archived"
    ]
    ads = catalog.experiments["ads"]
    assert (ads.paused, ads.retired, ads.archived) == ({"b"}, ("a",), True)
    assert catalog.experiments["other"] is other


def test_one_bad_experiment_stops_the_whole_file():
    rig = Rig(ads={"arms": ["a"]})
    with pytest.raises(AdbanditError, match="fixed at creation"):
        rig.apply(new={"arms": ["a"]}, ads={"arms": ["a"], "window": "2h"})
    assert "new" not in rig.services.fresh_catalog().experiments


def test_names_whose_counts_would_mix_are_refused():
    owners = {}
    clash = next(name for name in map(str, range(10**6)) if owners.setdefault(arm_code(name), name) != name)
    with pytest.raises(AdbanditError, match="same hash"):
        Rig(ads={"arms": [owners[arm_code(clash)], clash]})


def test_a_pause_holds_when_compaction_leaves_it_before_its_definition():
    rig = Rig()
    pause = b'{"type": "pause", "experiment": "ads", "arm": "a", "paused": true}'
    definition = b'{"type": "definition", "experiment": "ads", "definition": {"arms": ["a", "b"]}}'
    rig.log.send(rig.log.partitions("rig.experiments")[0], [b"not ours", pause, definition])
    catalog = Catalog(rig.log, "rig.experiments")
    catalog.sync()
    assert catalog.experiments["ads"].active == ("b",)
