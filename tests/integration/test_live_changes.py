"""Changes reach running workers and servers within a second."""

import time

from tests.support.cluster import click, eventually, impression, request
from tests.support.http import client_of, decide
from tests.support.oracle import answers
from tests.support.traffic import ARMS


def test_pauses_new_ads_and_archives_need_no_restart(cluster):
    cluster.apply(ads={"arms": ARMS, "policy": "random"})
    worker, client, rounds = cluster.worker().ready(), client_of(cluster.server()), iter(range(99))

    def served_a_second_after(_):
        time.sleep(1)
        batch = f"{next(rounds)}-"
        cluster.send(request(f"{batch}{number}") for number in range(100))
        over_http = {decide(client)["arm"] for _ in range(100)}
        cluster.catch_up()
        assert over_http == {arms[0] for view, arms in answers(cluster).items() if view.startswith(batch)}
        return over_http

    assert served_a_second_after(None) == {"a", "b", "c"}
    assert served_a_second_after(cluster.run("pause", "ads", "a")) == {"b", "c"}
    assert served_a_second_after(cluster.apply(ads={"arms": ["a", "b", "d"], "policy": "random"})) == {"b", "d"}
    assert served_a_second_after(cluster.run("resume", "ads", "a")) == {"a", "b", "d"}
    assert served_a_second_after(cluster.run("archive", "ads")) == {None}
    assert "archived" in cluster.run("experiments").stdout
    assert "Did you mean 'ads'?" in cluster.fail("pause", "adz", "a")
    assert worker.popen.poll() is None


def test_a_click_moves_the_probabilities_within_a_second(cluster):
    cluster.apply(ads={"arms": ["a", "b"]})
    cluster.worker().ready()
    client = client_of(cluster.server())

    def chance_of_a():
        time.sleep(1)
        decision = decide(client)
        return decision["probability"] if decision["arm"] == "a" else 1 - decision["probability"]

    # All at one moment: over several, clicks on only the first views look to `auto` like a fall in the rate.
    now = int(time.time() * 1000)
    client.post("/v1/events", json=[impression(view, "ab"[view % 2], ts=now) for view in range(400)])
    client.post("/v1/events", json=[click(view) for view in range(40)])
    cluster.catch_up()
    before = chance_of_a()
    client.post("/v1/events", json=click(100))
    assert chance_of_a() > before + 0.005


def test_a_thousand_experiments_on_one_worker_and_one_server(cluster):
    arms, names = [f"ad {number}" for number in range(20)], [f"e{number}" for number in range(1000)]
    cluster.apply(**{name: {"arms": arms} for name in names})
    cluster.worker().ready()
    client = client_of(cluster.server())
    shown = [decide(client, name) | {"type": "impression"} for name in names]
    assert client.post("/v1/events", json=shown).status_code == 200
    cluster.send(request(name, name) for name in names)
    cluster.catch_up()
    eventually(lambda: len(answers(cluster)) == 2000)
    assert {arm for given in answers(cluster).values() for arm in given} == set(arms)
    lines = client.get("/metrics").text.splitlines()
    assert sum(float(line.split()[-1]) for line in lines if line.startswith("adbandit_arm_impressions{")) == 1000
