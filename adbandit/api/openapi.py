"""The OpenAPI description, with schemas generated from the types that the server itself uses."""

from importlib.metadata import version
from typing import Any

import msgspec

from adbandit.api.replies import JSON, Problem
from adbandit.api.traffic import Accepted, DecideRequest
from monitoring.report.listing import Listed
from monitoring.report.report import Report
from optimizer.events.messages import Click, Decision, Impression

_PROBLEMS = {
    400: "The body is not JSON",
    401: "The token is missing or wrong",
    403: "The Host header is not allowed",
    404: "There is no such experiment",
    413: "The body or an event is too large",
    415: "The content type is not JSON",
    422: "A field is wrong; `detail` names it",
    503: "Kafka or Redis is away; try again after `Retry-After` seconds",
}
_OF_POSTS = (400, 413, 415, 422, 503)


def description() -> dict[str, Any]:
    event = Impression | Click
    types = (DecideRequest, Decision, event | list[event], Accepted, Report, list[Listed], Problem)
    schemas, components = msgspec.json.schema_components(types, ref_template="#/components/schemas/{name}")
    request, decision, events, accepted, report, listed, problem = schemas
    components["DecideRequest"]["required"].remove("type")

    def body(schema: dict[str, Any], summary: str) -> dict[str, Any]:
        return {"description": summary, "content": {JSON: {"schema": schema}}}

    def operation(summary: str, reply: dict[str, Any], problems: tuple[int, ...], **more: Any) -> dict[str, Any]:
        responses = {str(status): body(problem, _PROBLEMS[status]) for status in sorted((401, 403, *problems))}
        return {"summary": summary, "responses": {"200": reply, **responses}, **more}

    def post(summary: str, sent: dict[str, Any], reply: dict[str, Any]) -> dict[str, Any]:
        return {"post": operation(summary, reply, _OF_POSTS, requestBody=body(sent, summary) | {"required": True})}

    def probe(summary: str, **responses: dict[str, str]) -> dict[str, Any]:
        return {"get": {"summary": summary, "security": [], "responses": {"200": {"description": "Yes"}, **responses}}}

    name = {"name": "experiment", "in": "path", "required": True, "schema": {"type": "string"}}
    return {
        "openapi": "3.1.0",
        "info": {"title": "adbandit", "version": version("adbandit")},
        "security": [{"token": []}, {}],
        "components": {"schemas": components, "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
        "paths": {
            "/v1/decide": post("Choose an ad", request, body(decision, "The decision, or no arm and a reason")),
            "/v1/events": post("Report impressions and clicks", events, body(accepted, "Kafka has them all")),
            "/v1/experiments": {"get": operation("List the experiments", body(listed, "All of them"), (503,))},
            "/v1/experiments/{experiment}": {
                "get": operation("Read a report", body(report, "The report"), (404, 503), parameters=[name])
            },
            "/metrics": {"get": operation("Read the metrics", {"description": "Prometheus text"}, ())},
            "/health": probe("Is the process running?"),
            "/ready": probe("Can it decide, even from stale counts?", **{"503": {"description": "Not yet"}}),
        },
    }
