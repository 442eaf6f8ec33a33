"""Workers that crash, freeze and leave."""

import random
import signal
import time
from pathlib import Path

import pytest

from tests.faults.sabotage import STEPS, program
from tests.support.cluster import eventually
from tests.support.oracle import Oracle, answers, assert_exact
from tests.support.traffic import ARMS, messy_traffic


@pytest.mark.parametrize("step", STEPS)
def test_kill_9_on_either_side_of_each_step(ads, step):
    for seed, moment in enumerate(["before", "after"]):
        ads.send(messy_traffic(2000, seed))
        worker = ads.worker(program=program(f"SIGKILL {moment} {step}"), ADBANDIT_SESSION_TIMEOUT_MS="1000")
        assert worker.wait() == -signal.SIGKILL, worker.output
    ads.drain()
    assert_exact(ads, ARMS)
    rejected = {(rejection["partition"], rejection["offset"]) for rejection in ads.read("rejected")}
    assert len(rejected) == Oracle.of(ads, "ads", ARMS).rejected > 0


def test_three_workers_killed_at_random_moments(ads):
    rng = random.Random(1)
    workers = [ads.worker() for _ in range(3)]
    eventually(lambda: all(worker.partitions() for worker in workers))
    for seed in range(6):
        ads.send(messy_traffic(4000, seed))
        time.sleep(rng.random() * 0.2)
        workers.pop(rng.randrange(3)).kill()
        workers.append(ads.worker())
        time.sleep(rng.random() * 2.5)
    ads.catch_up()
    assert_exact(ads, ARMS)


def freeze_and_continue(ads, step, *mutations):
    ads.send(messy_traffic(2000))
    zombie = ads.worker(program=program(f"SIGSTOP before {step}", *mutations))
    status = Path(f"/proc/{zombie.popen.pid}/status")
    eventually(lambda: "stopped" in status.read_text() if status.exists() else time.sleep(5) is None)
    ads.drain()
    zombie.popen.send_signal(signal.SIGCONT)
    ads.send(messy_traffic(500, seed=1))
    ads.catch_up()
    assert_exact(ads, ARMS)


@pytest.mark.parametrize("step", ["learn", "store-decisions", "publish"])
def test_a_worker_frozen_until_its_partitions_have_moved(ads, step):
    freeze_and_continue(ads, step)


def test_the_oracle_notices_a_missing_offset_check(ads):
    with pytest.raises(AssertionError) as failure:
        freeze_and_continue(ads, "learn", "no-offset-check")
    assert failure.traceback[-1].name == "assert_equals"


def test_the_oracle_notices_a_missing_dedupe(ads):
    ads.send(messy_traffic(500))
    assert ads.worker("--drain", program=program("no-dedupe")).wait() == 0
    with pytest.raises(AssertionError) as failure:
        assert_exact(ads, ARMS)
    assert failure.traceback[-1].name == "assert_equals"


def test_sigterm_finishes_the_batch_and_leaves_the_group(ads):
    ads.send(messy_traffic(2000))
    patient = {"ADBANDIT_SESSION_TIMEOUT_MS": "300000"}
    assert ads.worker(program=program("SIGTERM after learn"), **patient).wait() == 0
    assert answers(ads)
    # Had it not left, the group would wait five minutes for it, and this test would time out.
    ads.drain()
    assert_exact(ads, ARMS)
    assert all(len(arms) == 1 for arms in answers(ads).values())
