"""The soak's faults. Each strikes while the workers are busy with the traffic that it has just sent."""

import random
import signal
import time
from typing import ClassVar

from confluent_kafka.admin import NewPartitions

from tests.faults.sabotage import ANSWERING, LEARNING
from tests.support.oracle import DAY, HOUR, MINUTE
from tests.support.traffic import ARMS, messy_traffic


class Faults:
    """Those that any servers can suffer. MIX says how many of every hundred faults are of each kind."""

    MIX: ClassVar = {
        "kill_worker": 27,
        "terminate_worker": 6,
        "freeze_worker": 8,
        "flush_scripts": 4,
        "fill_redis": 5,
        "add_partition": 2,
        "late_copies": 8,
        "wrong_clocks": 8,
        "empty_redis_after_retention": 4,
    }

    def __init__(self, kafka, redis, cluster, views_per_round, seed):
        self.kafka, self.redis, self.cluster = kafka, redis, cluster
        self.views, self.rng = views_per_round, random.Random(seed)
        self.rounds = self.sent = 0
        self.partitions = 4
        self.rounds_redis_lost = set()
        # The time and value of every record that retention has removed.
        self.expired = []
        self._expired_below = {}
        # Some events of each round, to be sent again.
        self.copies = []
        self.workers = [self.new_worker() for _ in range(3)]

    def primaries(self):
        raise NotImplementedError

    def new_worker(self, **settings):
        return self.cluster.worker("--kafka-client", self.rng.choice(["kafka-python", "confluent"]), **settings)

    def send(self, age=0, clock_error=0):
        """A round of views that happened `age` ms ago, from a producer whose clock is wrong by `clock_error` ms."""
        self.rounds += 1
        now = int(time.time() * 1000)
        messages = messy_traffic(self.views, self.rounds, now - age)
        events = [message for message in messages if message["type"] != "request"]
        if self.expired:
            # Our retention is minutes long, and what is dated before it passed is rightly set aside as too old.
            for event in events:
                event["ts"] = max(event["ts"], now)
        self.copies += events[::30]
        self._publish(messages, now + clock_error)

    def _publish(self, messages, timestamp=0):
        producer = self.cluster.producer()
        for number in range(self.partitions):
            self.cluster.send(messages[number :: self.partitions], number, timestamp=timestamp, producer=producer)
        self.sent += len(messages)
        time.sleep(self.rng.random() * 0.1)

    def send_what_redis_may_lose(self):
        self.send()
        self.rounds_redis_lost.add(str(self.rounds))

    def retained(self):
        """A broker that is killed may bring back records that it had just removed."""
        records = self.cluster.records(self.cluster.events)
        return (record for record in records if record.offset() >= self._expired_below.get(record.partition(), 0))

    def replace_worker(self, number):
        self.send()
        worker = self.workers.pop(self.rng.randrange(3))
        assert worker.popen.poll() is None, worker.output
        worker.popen.send_signal(number)
        worker.wait()
        self.workers.append(self.new_worker().ready())

    def kill_worker(self):
        self.replace_worker(signal.SIGKILL)

    def terminate_worker(self):
        self.replace_worker(signal.SIGTERM)

    def freeze_worker(self):
        self.send()
        worker = self.rng.choice(self.workers)
        worker.popen.send_signal(signal.SIGSTOP)
        time.sleep(4)
        worker.popen.send_signal(signal.SIGCONT)

    def flush_scripts(self):
        self.send()
        self.rng.choice(self.primaries()).client().script_flush()

    def fill_redis(self):
        self.send()
        client = self.rng.choice(self.primaries()).client()
        client.config_set("maxmemory", 100_000)
        time.sleep(1)
        client.config_set("maxmemory", 0)

    def add_partition(self):
        self.send()
        self.partitions += 1
        self.cluster.administer("create_partitions", [NewPartitions(self.cluster.events, self.partitions)])
        time.sleep(1)

    def late_copies(self):
        self.send(age=self.rng.choice([3 * HOUR, 23 * HOUR, 2 * DAY]))
        self.cluster.catch_up(300)
        self._publish(self.rng.sample(self.copies, min(len(self.copies), self.views // 2)))

    def wrong_clocks(self):
        self.send(clock_error=self.rng.choice([-2 * HOUR, -2 * DAY, 30 * MINUTE]))

    def empty_redis_after_retention(self):
        """A drain ends with a checkpoint, which is then the only trace of everything before it."""
        self.send()
        self.cluster.drain()
        for record in self.retained():
            self.expired.append((record.timestamp()[1], record.value()))
            self._expired_below[record.partition()] = record.offset() + 1
        for partition, end in self._expired_below.items():
            self.cluster.expire(partition, before=end)
        # Copies of these must now be too old to count. Clicks and conversions may be dated hours ahead.
        self.copies = [event for event in self.copies if event.get("arm") in ARMS]
        self.send_what_redis_may_lose()
        for primary in self.primaries():
            primary.client().flushall()


class SingleFaults(Faults):
    """One broker and one Redis. Workers reach Redis through a proxy that can lose a reply."""

    MIX: ClassVar = Faults.MIX | {"drop_reply": 14, "restart_redis": 5, "roll_redis_back": 5, "restart_broker": 4}

    def __init__(self, proxy, *others):
        self.proxy = proxy
        super().__init__(*others)

    def primaries(self):
        return [self.redis]

    def new_worker(self):
        return super().new_worker(ADBANDIT_REDIS=self.proxy.url)

    def drop_reply(self):
        self.proxy.drop_reply_to(self.rng.choice([LEARNING, ANSWERING]))
        self.send()

    def restart_redis(self):
        self.send()
        self.redis.client(retry=None).shutdown(save=True)
        self.redis.kill()
        self.redis.start()

    def roll_redis_back(self):
        self.cluster.catch_up(300)
        self.redis.client().save()
        self.send_what_redis_may_lose()
        self.redis.kill()
        self.redis.start()

    def restart_broker(self):
        self.send()
        self.kafka.kill()
        self.kafka.start()


class ReplicatedFaults(Faults):
    """Three brokers, and a cluster of three primaries with a replica each."""

    MIX: ClassVar = Faults.MIX | {
        "rolling_restart": 3,
        "kill_broker": 4,
        "fail_over": 6,
        "crash_primary": 6,
        "empty_one_primary": 2,
        "move_slot": 7,
    }

    def primaries(self):
        return self.redis.primaries()

    def rolling_restart(self):
        for broker in self.rng.sample(self.kafka.nodes, 3):
            self.send()
            self.kafka.restart(broker)

    def kill_broker(self):
        self.send()
        broker = self.rng.choice([self.kafka.coordinator(self.cluster.group), *self.kafka.nodes])
        broker.kill()
        self.send()
        self.kafka.restart(broker)

    def fail_over(self):
        self.send()
        self.redis.fail_over(self.rng.choice(self.primaries()))

    def crash_primary(self):
        self.cluster.catch_up(300)
        self.send_what_redis_may_lose()
        self.redis.fail_over(self.rng.choice(self.primaries()), crash=True)

    def empty_one_primary(self):
        self.cluster.catch_up(300)
        self.send_what_redis_may_lose()
        self.rng.choice(self.primaries()).client().flushall()

    def move_slot(self):
        self.cluster.catch_up(300)
        slot = self.rng.choice(self.redis.slots_in_use())
        target = self.rng.choice([node for node in self.primaries() if node is not self.redis.owner(slot)])
        self.send()
        self.redis.move_slot(slot, target, midway=lambda: time.sleep(0.1))
