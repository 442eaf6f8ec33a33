"""Runs the real command with one thing broken: `python -m tests.faults.sabotage FAULT optimize ...`."""

import os
import signal
import sys

from adbandit.cli.main import main
from optimizer.adapters.kafka.python_reader import KafkaReader
from optimizer.adapters.kafka.python_writer import KafkaWriter
from optimizer.adapters.redis import states
from optimizer.adapters.redis.store import RedisStore
from optimizer.counts.rows import owner_of
from optimizer.experiments.experiment import token_of

# Bytes that Redis gets only in the call that learns from `ads`, and only in the one that stores decisions.
LEARNING, ANSWERING = owner_of(token_of("ads", 0)).to_bytes(4, "little"), b'"decided_at"'


def _sent_to(suffix):
    return lambda writer: any(writer._unsent.values()) and writer._doing.endswith(suffix)


def _learns(_, commits):
    return any(events.impressions for commit in commits for events in commit.events)


def _answers(_, updates, decisions):
    return any(decisions.values())


# The call to intercept, and how to recognise the one that matters.
STEPS = {
    "rejects": (KafkaWriter, "flush", _sent_to("rejected")),
    "learn": (RedisStore, "commit", _learns),
    "store-decisions": (RedisStore, "answer", _answers),
    "publish": (KafkaWriter, "flush", _sent_to("decisions")),
    "group-commit": (KafkaReader, "commit", lambda _, offsets, wait: any(offsets.values())),
    "compact": (RedisStore, "compact", lambda *_: True),
}
RARE_STEPS = {
    "load": (RedisStore, "load", lambda *_: True),
    "promote": (RedisStore, "promote", lambda *_, **__: True),
    "checkpoint": (KafkaWriter, "flush", _sent_to("checkpoints")),
}
# A script, Lua to find in it, and what to put in its place.
MUTATIONS = {
    "no-offset-check": [
        ("commit", "~= update.before then\n    return", "== 'never' then\n    return"),
        ("answer", "~= ARGV[at + 1] then\n    return", "== 'never' then\n    return"),
    ],
    "no-dedupe": [("commit", "call('HSETNX', key, id, view) == 1", "call('HSET', key, id, view) >= 0")],
}


def signal_at(step, moment, number):
    owner, name, matters = (STEPS | RARE_STEPS)[step]
    original = getattr(owner, name)

    def intercepted(*arguments, **options):
        if not matters(*arguments):
            return original(*arguments, **options)
        setattr(owner, name, original)
        if moment == "before":
            os.kill(os.getpid(), number)
        result = original(*arguments, **options)
        if moment == "after":
            os.kill(os.getpid(), number)
        return result

    setattr(owner, name, intercepted)


def mutate(name):
    sources = states.script_sources(embedded=False)
    for script, old, new in MUTATIONS[name]:
        assert sources[script].count(old) == 1, old
        sources[script] = sources[script].replace(old, new)
    states.script_sources = lambda embedded: sources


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
