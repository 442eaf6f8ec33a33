"""The OpenAPI description, with schemas generated from the types that the server itself uses."""

from functools import cache
from importlib.metadata import version
from typing import Any

import msgspec

from adbandit.api import links, ofrep
from adbandit.api.manage import VERSION_TAG, AdOrExperiment, Changed, OneAd, WholeExperiment
from adbandit.api.messages import Accepted, DecideRequest, Decisions
from adbandit.api.replies import JSON, Problem
from monitoring.report.breakdown import Breakdown
from monitoring.report.listing import Listed
from monitoring.report.report import Report
from optimizer.events.codecs import NAME_FIELDS
from optimizer.events.messages import Click, Conversion, Decision, Impression
from optimizer.experiments.experiment import Definition

Json = dict[str, Any]

_PROBLEMS = {
    400: "The body is not JSON, or a header is malformed",
    401: "The token is missing or wrong",
    403: "The token's role may not do this, or the Host or Origin header is not ours",
    404: "There is no such experiment or ad",
    409: "Someone else changed the experiment at the same moment",
    412: "The experiment is no longer at the version that the change names",
    413: "The body or an event is too large",
    415: "The content type is not JSON",
    422: "A field is wrong, or the change is not allowed; `detail` says why",
    503: "Kafka or Redis is away; try again after `Retry-After` seconds",
}
_OF_BODIES = (400, 413, 415, 422)
_OF_CHANGES = (400, 404, 409, 412, 503)
_ETAG = {"headers": {"ETag": {"description": "The experiment's version", "schema": {"type": "string"}}}}


class _Builder:
    """Gathers the schemas that the operations refer to."""

    def __init__(self) -> None:
        self.schemas: Json = {}

    def body(self, shape: Any, summary: str) -> Json:
        (schema,), named = msgspec.json.schema_components([shape], ref_template="#/components/schemas/{name}")
        self.schemas |= named
        return {"description": summary, "content": {JSON: {"schema": schema}}}

    def either(self, summary: str, *shapes: Any) -> Json:
        """msgspec describes a union of structs only if they have tags."""
        schemas = [self.body(shape, summary)["content"][JSON]["schema"] for shape in shapes]
        return {"description": summary, "content": {JSON: {"schema": {"anyOf": schemas}}}}

    def operation(self, summary: str, reply: Json, *problems: int, sent: Any = None, **more: Any) -> Json:
        if sent:
            more["requestBody"] = self.body(sent, summary) | {"required": True}
        statuses = sorted({401, 403, *problems, *(_OF_BODIES if sent else ())})
        refusals = {str(status): self.body(Problem, _PROBLEMS[status]) for status in statuses}
        return {"summary": summary, "responses": {"200": reply, **refusals}, **more}

    def change(self, summary: str, sent: Any = None) -> Json:
        made_from = _parameter("If-Match", "header", "The version that the change was made from", pattern=VERSION_TAG)
        reply = self.body(Changed, "The change is in Kafka") | _ETAG
        details = {"description": "Needs ADBANDIT_ADMIN_TOKEN.", "security": [{"token": []}], "parameters": [made_from]}
        return self.operation(summary, reply, *_OF_CHANGES, sent=sent, **details)


@cache
def description() -> Json:
    build = _Builder()
    paths = _traffic(build) | ofrep.PATHS | links.PATHS | _experiments(build) | _process(build)
    build.schemas["DecideRequest"]["required"].remove("type")
    for message in (DecideRequest, Impression, Click, Conversion):
        _allow_other_spellings(build.schemas[message.__name__]["properties"])
    return {
        "openapi": "3.1.0",
        "info": {"title": "adbandit", "version": version("adbandit")},
        "security": [{"token": []}, {}],
        "components": {"schemas": build.schemas, "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
        "paths": paths,
    }


def _allow_other_spellings(fields: Json) -> None:
    """Adds what `codecs.tidied` accepts beyond a message's own types."""
    number: Json = {"type": "integer"}
    text: Json = {"type": "string"}
    others: dict[str, list[Json]] = {
        **{name: [number] for name in NAME_FIELDS},
        **{name: [number, {"const": ""}] for name in ("user", "order")},
        "eligible": [{"type": "array", "items": {"anyOf": [text, number]}}],
        "context": [text | {"contentMediaType": JSON}],
        "ts": [text | {"description": "An ISO 8601 time, or epoch milliseconds"}],
    }
    fields |= {name: {"anyOf": [fields[name], *more]} for name, more in others.items() if name in fields}


def _traffic(build: _Builder) -> Json:
    event = Impression | Click | Conversion
    decision = build.either("The decision, or with `slots` one for each", Decision, Decisions)
    accepted = build.body(Accepted, "Kafka has them all")
    return {
        "/v1/decide": {"post": build.operation("Choose an ad", decision, 503, sent=DecideRequest)},
        "/v1/events": {"post": build.operation("Report events", accepted, 503, sent=event | list[event])},
    }


def _experiments(build: _Builder) -> Json:
    put = build.change("Create or change an experiment", Definition)
    put["parameters"].append(_parameter("If-None-Match", "header", "Create it, but never change it", const="*"))
    put["responses"]["201"] = put["responses"]["200"] | {"description": "The experiment is new"}
    read = build.either("The report, or with `by` its rows", Report, Breakdown) | _ETAG
    read["content"]["text/csv"] = {"schema": {"type": "string"}}
    selection = [
        _parameter("by", "query", "Rows by `day`, `slot` or a feature"),
        _parameter("from", "query", "The first day", format="date"),
        _parameter("to", "query", "The last day", format="date"),
        _parameter("format", "query", "CSV is by day unless `by` says otherwise", enum=["json", "csv"]),
    ]
    return {
        "/v1/experiments": {"get": build.operation("List the experiments", build.body(list[Listed], "All"), 503)},
        "/v1/experiments/{experiment}": {
            "parameters": [_parameter("experiment", "path", "Its name", minLength=1) | {"required": True}],
            "get": build.operation("Read a report", read, 404, 422, 503, parameters=selection),
            "put": put,
            "delete": build.change("Delete an experiment and its counts"),
        },
        "/v1/pause": {"post": build.change("Stop serving an ad", OneAd)},
        "/v1/resume": {"post": build.change("Serve a paused ad again, or reopen an experiment", AdOrExperiment)},
        "/v1/archive": {"post": build.change("Stop an experiment, and keep its report", WholeExperiment)},
        "/v1/reset": {"post": build.change("Start an experiment's counts from zero", WholeExperiment)},
    }


def _process(build: _Builder) -> Json:
    def probe(summary: str, **responses: Json) -> Json:
        return {"get": {"summary": summary, "security": [], "responses": {"200": {"description": "Yes"}, **responses}}}

    return {
        "/metrics": {"get": build.operation("Read the metrics", {"description": "Prometheus text"})},
        "/health": probe("Is the process running?"),
        "/ready": probe("Can it decide, even from stale counts?", **{"503": {"description": "Not yet"}}),
    }


def _parameter(name: str, place: str, meaning: str, **schema: Any) -> Json:
    return {"name": name, "in": place, "description": meaning, "schema": {"type": "string", **schema}}
