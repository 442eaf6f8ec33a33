"""`doctor` fails wherever adbandit could not work, and only there."""

import re
import time

import pytest
from confluent_kafka.admin import NewTopic

from tests.support.cluster import Cluster, eventually, impression
from tests.support.oracle import assert_exact
from tests.support.servers import Redis, RedisCluster, RedisPair
from tests.support.servers.programs import ROOT
from tests.support.servers.replicated import ask
from tests.support.traffic import ARMS, messy_traffic


def problems(ads, *options):
    done = ads.run("doctor", *options, check=False)
    found = [line for line in done.stdout.splitlines() if line.startswith("problem")]
    assert done.returncode == bool(found)
    return "\n".join(found)


def test_a_read_only_replica(ads):
    with RedisPair() as servers:
        assert "read-only replica" in problems(ads, "--redis", servers.pair[1].url)
        ask(servers.pair[0], "CONFIG", "SET", "min-replicas-to-write", 2)
        assert "NOREPLICAS" in problems(ads, "--redis", servers.url)


def test_a_cluster_that_has_lost_a_primary(ads):
    with RedisCluster() as servers:
        assert "cluster of 3 primaries" in ads.run("doctor", "--redis", servers.url).stdout
        servers.nodes[2].kill()
        assert "is not available" in problems(ads, "--redis", servers.url)


def test_mass_rejection_counts_while_it_lasts(ads):
    ads.send((impression(f"old-{number}", "a") for number in range(3000)), partition=0)
    ads.send((impression(number, "no such ad") for number in range(555)), partition=0)
    ads.drain()
    assert "555 of the latest 1,000 records" in problems(ads)
    ads.send((impression(f"new-{number}", "a") for number in range(1000)), partition=0)
    ads.drain()
    assert problems(ads) == ""


def test_memory_is_projected_from_the_current_rate(ads_on_own_redis, own_redis):
    ads, now = ads_on_own_redis, int(time.time() * 1000)
    # One a second for two hours, each to be remembered for 25 hours.
    ads.send(impression(second, "a", ts=now - second * 1000) for second in range(7200))
    ads.drain()
    assert "At the current 1.0 impressions a second, ids will take 4 MiB in Redis." in ads.run("doctor").stdout
    ask(own_redis, "CONFIG", "SET", "maxmemory", "50mb")
    ads.apply(ads={"arms": ARMS, "grace": "20d"})
    assert re.search(r"warning .* will take 78 MiB in Redis, which may use 50 MiB", ads.run("doctor").stdout)


def test_the_topics_of_checkpoints_and_sources(cluster):
    views = f"{cluster.namespace}-views"
    cluster.administer("create_topics", [NewTopic(name, 1) for name in (views, f"{cluster.namespace}.checkpoints")])
    path = cluster.directory / "sources.toml"
    path.write_text(
        f'[experiments.ads]\narms = ["a"]\n[sources.views]\ntopic = "{views}"\ntype = "impression"\n'
        'experiment = "ads"\nfields = { id = "id", arm = "ad" }\n'
    )
    cluster.run("apply", path)
    assert "will lose its checkpoints" in problems(cluster)
    cluster.administer("delete_topics", [views])
    eventually(lambda: f"no topic {views}, which the source 'views' reads" in problems(cluster))


@pytest.mark.parametrize("clustered", [False, True])
def test_the_documented_redis_rights_are_enough(kafka, namespace, tmp_path, clustered):
    rights = re.search(r"^ACL SETUSER (.*)", (ROOT / "docs" / "production.md").read_text(), re.MULTILINE)[1]
    with RedisCluster() if clustered else Redis() as servers:
        for node in getattr(servers, "nodes", [servers]):
            ask(node, "ACL", "SETUSER", *rights.replace("~adbandit", f"~{namespace}").replace(" +info", "").split())
            ask(node, "CONFIG", "SET", "maxmemory", "1gb", "maxmemory-policy", "volatile-lru")
        with Cluster(kafka.address, servers.url.replace("//", "//adbandit:PASSWORD@"), namespace, tmp_path) as ads:
            ads.apply(ads={"arms": ARMS})
            ads.send(messy_traffic(300))
            ads.drain()
            ads.run("rebuild")
            assert_exact(ads, ARMS)
            assert problems(ads) == ""
