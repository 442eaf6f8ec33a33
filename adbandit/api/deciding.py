"""Drives the Decider from an event loop. Deciding happens on the loop, and whatever may block in a thread."""

import asyncio
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from adbandit.api.last_counts import LastCounts
from optimizer.events.messages import Decision, Request
from optimizer.experiments.experiment import Experiment
from optimizer.serving.budgets import STALE_MS
from optimizer.serving.decider import Decider
from optimizer.serving.draft import Draft
from optimizer.serving.fit import Fit
from optimizer.serving.requests import by_request
from optimizer.stream.delivery import Unseen
from optimizer.stream.ports import Clock

# How long a request waits for Redis before it is decided without.
PATIENCE_S = 1.0

Waiting = list[tuple[Request, asyncio.Future[list[Decision]]]]


class Deciding:
    def __init__(self, decider: Decider, clock: Clock, counts: LastCounts) -> None:
        self._decider, self._clock, self._counts = decider, clock, counts
        # Blocking calls that are under way, each with the time after which nobody waits for it.
        self._calls: dict[Hashable, tuple[asyncio.Task[Any], float]] = {}
        # The requests that wait to be decided together, by the identity of their experiment's definition.
        self._waiting: dict[int, Waiting] = {}
        self._serving: set[asyncio.Task[None]] = set()

    async def fit(self, experiment: Experiment) -> None:
        """Only the requests for a new or changed experiment wait for its fit."""
        await asyncio.shield(self._call(("fit", experiment.token), self._decider.fits.current, experiment))

    def share_spending(self, experiment: Experiment) -> None:
        if self._counts.redis_answers and self._decider.rules(experiment).schedule.budgeted:
            self._call(("spending", experiment.token), self._decider.share_spending, experiment)

    async def decide(self, fit: Fit, request: Request) -> list[Decision]:
        experiment, now_ms = fit.experiment, int(self._clock() * 1000)
        rules = self._decider.rules(experiment)
        if rules.schedule.budgeted and rules.schedule.ledger.age_ms(now_ms) >= STALE_MS:
            self.share_spending(experiment)
            await self._result(("spending", experiment.token))
            now_ms = int(self._clock() * 1000)
        if not (fit.is_cold or (rules.users and request.user)):
            return rules.choose(fit, [request], now_ms)
        if id(experiment) not in self._waiting:
            self._waiting[id(experiment)] = []
            self._serving.add(task := asyncio.create_task(self._serve_waiting(fit)))
            task.add_done_callback(self._serving.discard)
        answer: asyncio.Future[list[Decision]] = asyncio.get_running_loop().create_future()
        self._waiting[id(experiment)].append((request, answer))
        return await answer

    async def _serve_waiting(self, fit: Fit) -> None:
        """Requests that arrive together share their calls to the policy, and those during a round trip the next."""
        key = id(fit.experiment)
        while batch := self._waiting[key]:
            self._waiting[key] = []
            fit = self._decider.fits.find(fit.experiment) or fit
            try:
                answers = await self._decide_together(fit, [request for request, _ in batch])
            except Exception as error:
                # Otherwise these requests, and all that follow, would wait for ever.
                for answer in (answer for _, answer in batch if not answer.cancelled()):
                    answer.set_exception(error)
            else:
                for (_, answer), decisions in zip(batch, answers, strict=True):
                    if not answer.cancelled():
                        answer.set_result(decisions)
        del self._waiting[key]

    async def _decide_together(self, fit: Fit, requests: Sequence[Request]) -> list[list[Decision]]:
        rules = self._decider.rules(fit.experiment)
        if not rules.users:
            return by_request(rules.choose(fit, requests, int(self._clock() * 1000)), requests)
        draft = self._decider.draft(fit, requests)
        while draft.claims:
            draft.settle(await self._claim(draft))
        return draft.answers

    async def _claim(self, draft: Draft) -> dict[int, Unseen] | None:
        key = "claim", id(draft.users)
        # A call that is still under way is one that we gave up on.
        if key in self._calls or not self._counts.redis_answers:
            return None
        self._call(key, self._decider.claim, draft)
        unseen: dict[int, Unseen] | None = await self._result(key)
        return unseen

    def _call(self, key: Hashable, blocking: Callable[[Any], Any], argument: Any) -> asyncio.Task[Any]:
        """Starts the call in a thread, unless one with this key is under way."""
        if key not in self._calls:
            task = asyncio.create_task(asyncio.to_thread(blocking, argument))
            self._calls[key] = task, asyncio.get_running_loop().time() + PATIENCE_S
            task.add_done_callback(lambda _: self._calls.pop(key))
        return self._calls[key][0]

    async def _result(self, key: Hashable) -> Any:
        """None if there is no such call, or it takes too long."""
        if key not in self._calls:
            return None
        task, deadline = self._calls[key]
        await asyncio.wait([task], timeout=max(deadline - asyncio.get_running_loop().time(), 0))
        return task.result() if task.done() else None
