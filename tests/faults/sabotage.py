"""Runs the real command with one thing broken: `python -m tests.faults.sabotage FAULT optimize ...`."""

import os
import signal
import sys

from adbandit.cli.main import main
from optimizer.adapters.kafka.python_client import KafkaReader, KafkaWriter
from optimizer.adapters.redis import store
from optimizer.adapters.redis.store import RedisStore


def _sent_to(suffix):
    return lambda writer: bool(writer._sent) and writer._doing.endswith(suffix)


def _learns(_, moves, lessons):
    return any(lesson.events for lesson in lessons.values())


def _answers(_, moves, lessons):
    return any(move.decisions for move in moves)


# The call to intercept, and how to recognise the one that matters.
STEPS = {
    "rejects": (KafkaWriter, "flush", _sent_to("rejected")),
    "learn": (RedisStore, "commit", _learns),
    "store-decisions": (RedisStore, "commit", _answers),
    "publish": (KafkaWriter, "flush", _sent_to("decisions")),
    "group-commit": (KafkaReader, "commit", lambda _, offsets, wait: any(offsets.values())),
    "compact": (RedisStore, "compact", lambda *_: True),
}
# Lua to find, and what to put in its place.
MUTATIONS = {
    "no-offset-check": [
        ("~= move.learned then", "== 'never' then"),
        ("~= move.answered then\n    return", "== 'never' then\n    return"),
    ],
    "no-dedupe": [("call('HSETNX', key, digest, entry) == 1", "call('HSET', key, digest, entry) >= 0")],
}


def signal_at(step, moment, number):
    owner, name, matters = STEPS[step]
    original = getattr(owner, name)

    def intercepted(*arguments):
        if not matters(*arguments):
            return original(*arguments)
        setattr(owner, name, original)
        if moment == "before":
            os.kill(os.getpid(), number)
        result = original(*arguments)
        if moment == "after":
            os.kill(os.getpid(), number)
        return result

    setattr(owner, name, intercepted)


def mutate(name):
    sources = store.script_sources(embedded=False)
    for old, new in MUTATIONS[name]:
        assert sources["commit"].count(old) == 1, old
        sources["commit"] = sources["commit"].replace(old, new)
    store.script_sources = lambda embedded: sources


def program(*faults):
    """For `Cluster.worker(program=...)`. A fault is a mutation, or like "SIGKILL before learn"."""
    return sys.executable, "-m", "tests.faults.sabotage", ",".join(faults)


if __name__ == "__main__":
    for fault in filter(None, sys.argv.pop(1).split(",")):
        if fault in MUTATIONS:
            mutate(fault)
        else:
            name, moment, step = fault.split()
            signal_at(step, moment, signal.Signals[name])
    main()
