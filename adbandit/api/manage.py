"""The management API: each route is one of the operations that the commands use."""

import re
from collections.abc import Callable
from typing import Any

import msgspec
from msgspec import Struct
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from adbandit.api.bodies import read_json
from adbandit.api.executor import Executor
from adbandit.api.live import Live
from adbandit.api.replies import Refusal, json_response
from optimizer.encoding import DECODE_ERRORS
from optimizer.events.codecs import explain
from optimizer.experiments.operations import Done, Operations
from optimizer.limits import MAX_RECORD_BYTES, Name
from optimizer.services import Services

MAX_DEFINITION_BYTES = 2**20
# A proxy that compresses the answer marks its ETag as weak.
VERSION_TAG = r'^(W/)?"?([0-9]{1,18})"?$'


class OneAd(Struct, forbid_unknown_fields=True):
    experiment: Name
    arm: Name


class AdOrExperiment(Struct, forbid_unknown_fields=True):
    """With no `arm`, it means the whole experiment."""

    experiment: Name
    arm: Name | None = None


class WholeExperiment(Struct, forbid_unknown_fields=True):
    experiment: Name
    arm: None = None


class Changed(Struct):
    """`version` is the experiment's now, and 0 once it is deleted."""

    experiment: str
    version: int
    message: str


class Management:
    def __init__(self, services: Services, live: Live) -> None:
        self._operations, self._live, self._executor = Operations(services), live, Executor()
        self.routes = [
            Route("/v1/pause", self._pause, methods=["POST"]),
            Route("/v1/resume", self._resume, methods=["POST"]),
            Route("/v1/archive", self._archive, methods=["POST"]),
            Route("/v1/reset", self._reset, methods=["POST"]),
        ]

    async def change(self, operate: Callable[[Operations], Done]) -> Done:
        """For the API and the page's forms alike. Raises `Refusal`."""
        if self._live.kafka.is_away:
            raise Refusal.unavailable("Kafka is away, so nothing was changed")
        return await self._executor.run(lambda: operate(self._operations))

    async def put(self, request: Request) -> Response:
        name, table = request.path_params["name"], await _body(request, dict[str, Any], MAX_DEFINITION_BYTES)
        return await self._answer(request, lambda operations, version: operations.put(name, table, version))

    async def delete(self, request: Request) -> Response:
        name = request.path_params["name"]
        return await self._answer(request, lambda operations, version: operations.delete(name, version))

    async def _pause(self, request: Request) -> Response:
        ad = await _body(request, OneAd)
        return await self._answer(request, lambda operations, version: operations.pause(ad.experiment, ad.arm, version))

    async def _resume(self, request: Request) -> Response:
        ad = await _body(request, AdOrExperiment)
        return await self._answer(
            request, lambda operations, version: operations.resume(ad.experiment, ad.arm, version)
        )

    async def _archive(self, request: Request) -> Response:
        name = (await _body(request, WholeExperiment)).experiment
        return await self._answer(request, lambda operations, version: operations.archive(name, version))

    async def _reset(self, request: Request) -> Response:
        name = (await _body(request, WholeExperiment)).experiment
        return await self._answer(request, lambda operations, version: operations.reset(name, version))

    async def _answer(self, request: Request, operate: Callable[[Operations, int | None], Done]) -> Response:
        made_from = _version_named(request)
        try:
            done = await self.change(lambda operations: operate(operations, made_from))
        except Refusal as refusal:
            if refusal.status == 409 and made_from is not None:
                refusal.status = 412
            raise
        version = 0 if request.method == "DELETE" else done.experiment.version
        changed = Changed(done.experiment.name, version, done.message)
        return json_response(changed, 201 if done.created else 200, {"ETag": f'"{version}"'})


async def _body[T](request: Request, shape: type[T], limit: int = MAX_RECORD_BYTES) -> T:
    try:
        return msgspec.json.decode(await read_json(request, limit), type=shape)
    except DECODE_ERRORS as error:
        raise Refusal.of(explain(error)) from None


def _version_named(request: Request) -> int | None:
    """A condition that can't be checked is refused, since ignoring it would undo someone else's change."""
    tag, absent = request.headers.get("if-match"), request.headers.get("if-none-match")
    if (tag, absent) == (None, None):
        return None
    if (tag, absent) == (None, "*"):
        return 0
    if absent is None and (match := re.match(VERSION_TAG, tag or "")):
        return int(match[2])
    detail = 'Send one ETag, as in `If-Match: "3"`, or `If-None-Match: *` to create but never change'
    raise Refusal(400, "invalid_header", detail)
