"""OpenFeature's remote evaluation protocol: an experiment is a string flag, whose value and variant are the ad."""

from collections.abc import Awaitable, Callable
from typing import Any

import msgspec
from msgspec import Struct
from starlette.requests import Request as HttpRequest
from starlette.responses import Response

from adbandit.api.bodies import read_json
from adbandit.api.live import Live
from adbandit.api.messages import request_codec
from adbandit.api.replies import JSON, json_response
from optimizer.encoding import DECODE_ERRORS, encode
from optimizer.errors import Unusable
from optimizer.events.messages import Decision, Request
from optimizer.experiments.names import spelling
from optimizer.limits import MAX_RECORD_BYTES

PREFIX = "/ofrep/v1/evaluate/flags/"


class Evaluation(Struct):
    context: dict[str, Any] | None = None


_decode_evaluation = msgspec.json.Decoder(Evaluation).decode


class Ofrep:
    def __init__(self, live: Live, answer: Callable[[Request], Awaitable[list[Decision]]]) -> None:
        self._live, self._answer = live, answer

    async def evaluate(self, http: HttpRequest) -> Response:
        key, body = http.path_params["name"], await read_json(http, MAX_RECORD_BYTES)
        try:
            given = _decode_evaluation(body or b"{}").context or {}
        except DECODE_ERRORS as error:
            return _failure(400, key, "PARSE_ERROR", str(error)[-300:])
        await self._live.look_up(spelling(key, self._live.experiments))
        experiments = self._live.experiments
        if (experiment := experiments.get(spelling(key, experiments))) is None:
            return _failure(404, key, "FLAG_NOT_FOUND", f"There is no experiment named {key!r}")
        # An application gives all its flags one context, so most attributes are not meant for us.
        fields = {
            "experiment": experiment.name,
            "user": given.get("targetingKey"),
            "eligible": given.get("eligible"),
            "context": {feature: given[feature] for feature in experiment.definition.context if feature in given},
        } | ({"id": given["view_id"]} if "view_id" in given else {})
        try:
            request = request_codec.decode(encode(fields), experiments)
        except (Unusable, RecursionError) as error:
            return _failure(400, key, "INVALID_CONTEXT", str(error))
        (decision,) = await self._answer(request)
        return json_response({"key": key, **_resolution(decision), "metadata": _flat(decision)})


def _resolution(decision: Decision) -> dict[str, str]:
    if decision.arm is None:
        # With no value, a client returns the default that its caller gave.
        return {"variant": "", "reason": "DISABLED"}
    return {"value": decision.arm, "variant": decision.arm, "reason": "SPLIT" if decision.group else "STATIC"}


def _flat(decision: Decision) -> dict[str, Any]:
    """Metadata holds only strings, numbers and booleans, so `context` and `data` go as JSON text."""
    fields = msgspec.to_builtins(decision).items()
    return {name: encode(v).decode() if isinstance(v, dict) else v for name, v in fields if v is not None}


def _failure(status: int, key: str, code: str, detail: str) -> Response:
    return json_response({"key": key, "errorCode": code, "errorDetails": detail}, status)


def _json(description: str, **properties: str | list[str]) -> dict[str, Any]:
    schema = {"type": "object", "properties": {name: {"type": kind} for name, kind in properties.items()}}
    return {"description": description, "content": {JSON: {"schema": schema}}}


PATHS = {
    PREFIX + "{experiment}": {
        "post": {
            "summary": "Choose an ad, as an OpenFeature flag",
            "parameters": [{"name": "experiment", "in": "path", "required": True, "schema": {"type": "string"}}],
            "requestBody": _json(
                "`targetingKey` is the user, and declared features are attributes", context=["object", "null"]
            ),
            "responses": {
                "200": _json("`metadata` is the decision", value="string", variant="string", metadata="object"),
                "400": _json("The body or the context is wrong", errorCode="string", errorDetails="string"),
                "404": _json("There is no such experiment", errorCode="string", errorDetails="string"),
                "default": _json("As for /v1/decide", error="string", detail="string"),
            },
        }
    }
}
