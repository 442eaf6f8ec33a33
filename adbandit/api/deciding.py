"""Drives the Decider from an event loop. Deciding happens on the loop, and whatever may block in a thread."""

import asyncio
from collections.abc import Callable, Hashable
from typing import Any

from optimizer.events.messages import Decision, Request
from optimizer.experiments.experiment import Experiment
from optimizer.serving.budgets import STALE_MS
from optimizer.serving.decider import Decider
from optimizer.serving.draft import Draft
from optimizer.stream.delivery import Unseen
from optimizer.stream.ports import Clock

# How long a request waits for Redis before it is decided without.
PATIENCE_S = 1.0

# Each request with the definition that was current when it came.
Waiting = list[tuple[Experiment, Request, asyncio.Future[list[Decision]]]]


class Deciding:
    def __init__(self, decider: Decider, clock: Clock, may_use_redis: Callable[[], bool]) -> None:
        self._decider, self._clock, self._may_use_redis = decider, clock, may_use_redis
        # Blocking calls that are under way, each with the time after which nobody waits for it.
        self._calls: dict[Hashable, tuple[asyncio.Task[Any], float]] = {}
        # By experiment token, the requests that wait for the next round trip.
        self._waiting: dict[str, Waiting] = {}
        self._rounds: set[asyncio.Task[None]] = set()

    async def fit(self, experiment: Experiment) -> None:
        """Only the requests for a new or changed experiment wait for its fit."""
        task, _ = self._call(("fit", experiment.token), self._decider.fits.current, experiment)
        await asyncio.shield(task)

    def share_spending(self, experiment: Experiment) -> None:
        if self._may_use_redis() and self._decider.rules(experiment).schedule.budgeted:
            self._call(("spending", experiment.token), self._decider.share_spending, experiment)

    async def decide(self, experiment: Experiment, request: Request) -> list[Decision]:
        rules = self._decider.rules(experiment)
        if rules.schedule.budgeted and rules.schedule.ledger.age_ms(int(self._clock() * 1000)) >= STALE_MS:
            self.share_spending(experiment)
            await self._result(("spending", experiment.token))
        if not (rules.users and request.user):
            return self._decider.choose(experiment, [request])
        if experiment.token not in self._waiting:
            self._waiting[experiment.token] = []
            self._rounds.add(task := asyncio.create_task(self._serve_users(experiment.token)))
            task.add_done_callback(self._rounds.discard)
        answer = asyncio.get_running_loop().create_future()
        self._waiting[experiment.token].append((experiment, request, answer))
        return await answer

    async def _serve_users(self, token: str) -> None:
        """The requests that arrive during one round trip share the next."""
        while batch := self._waiting[token]:
            experiment = batch[0][0]
            self._waiting[token] = [waiting for waiting in batch if waiting[0] is not experiment]
            _, requests, answers = zip(*(waiting for waiting in batch if waiting[0] is experiment), strict=True)
            try:
                draft = self._decider.draft(experiment, requests)
                while draft.claims:
                    draft.settle(await self._claim(draft))
                for answer, decisions in zip(answers, draft.answers, strict=True):
                    if not answer.cancelled():
                        answer.set_result(decisions)
            except Exception as error:
                # Otherwise these requests, and all that follow, would wait for ever.
                for answer in answers:
                    if not answer.done():
                        answer.set_exception(error)
        del self._waiting[token]

    async def _claim(self, draft: Draft) -> dict[int, Unseen] | None:
        key = "claim", draft.rules.token
        # A call that is still under way is one that we gave up on.
        if key in self._calls or not self._may_use_redis():
            return None
        self._call(key, self._decider.claim, draft)
        unseen: dict[int, Unseen] | None = await self._result(key)
        return unseen

    def _call(self, key: Hashable, blocking: Callable[[Any], Any], argument: Any) -> tuple[asyncio.Task[Any], float]:
        """Starts the call in a thread, unless one with this key is under way."""
        if key not in self._calls:
            task = asyncio.create_task(asyncio.to_thread(blocking, argument))
            self._calls[key] = task, asyncio.get_running_loop().time() + PATIENCE_S
            task.add_done_callback(lambda _: self._calls.pop(key))
        return self._calls[key]

    async def _result(self, key: Hashable) -> Any:
        """None if there is no such call, or it takes too long."""
        if key not in self._calls:
            return None
        task, deadline = self._calls[key]
        await asyncio.wait([task], timeout=max(deadline - asyncio.get_running_loop().time(), 0))
        return task.result() if task.done() else None
