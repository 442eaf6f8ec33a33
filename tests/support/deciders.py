"""Deciders beside a rig's worker, as other workers and servers would have."""

from dataclasses import replace

import numpy as np

from optimizer.counts.replica import Replica
from optimizer.encoding import encode
from optimizer.events.messages import Request
from optimizer.serving.decider import Decider


class CountedStore:
    """Counts the round trips to a DeliveryStore, and fails them with `error` while that is set."""

    def __init__(self, store):
        self.trips, self.error, self._store = 0, None, store

    def __getattr__(self, name):
        if self.error:
            raise self.error
        self.trips += 1
        return getattr(self._store, name)


class Process:
    def __init__(self, rig):
        self.rig, self.store = rig, CountedStore(rig.services.delivery)
        self.replica = Replica(rig.services.store)
        services = replace(rig.services, delivery=self.store)
        self.decider = Decider(self.replica, services.clock, 10, np.random.default_rng(0), services)

    def decide(self, ids, experiment="ads", **fields):
        """A field may be a function of the id."""
        found = self.rig.services.fresh_catalog().experiments[experiment]
        self.replica.fetch([found])
        self.decider.renew([found])
        requests = [
            Request(experiment, str(id), **{name: v(id) if callable(v) else v for name, v in fields.items()})
            for id in ids
        ]
        return self.decider.decide(found, requests)

    def arms(self, ids, **fields):
        return [decision.arm for decision in self.decide(ids, **fields)]


def show(rig, decisions):
    """Sends the decisions back as impressions, and has the worker count them."""
    rig.send(b'{"type":"impression",' + encode(decision)[1:] for decision in decisions if decision.arm)
    rig.drain()
