"""JSON replies, and the errors that become them."""

from msgspec import Struct
from starlette.responses import Response

from optimizer.encoding import encode
from optimizer.errors import Unusable

JSON = "application/json"
RETRY_AFTER_S = 2
_STATUS_OF_REASON = {"empty": 400, "invalid_json": 400, "too_large": 413}


class Problem(Struct):
    """`error` is a fixed word for programs, and `detail` a sentence that names the field."""

    error: str
    detail: str


class Refusal(Exception):
    def __init__(self, status: int, error: str, detail: str, headers: dict[str, str] | None = None) -> None:
        super().__init__(detail)
        self.status = status
        self.problem = Problem(error, detail)
        self.headers = headers

    @classmethod
    def of(cls, unusable: Unusable, where: str = "") -> Refusal:
        return cls(_STATUS_OF_REASON.get(unusable.reason, 422), unusable.reason, where + unusable.detail)

    @classmethod
    def unavailable(cls, detail: str) -> Refusal:
        return cls(503, "unavailable", detail, {"Retry-After": str(RETRY_AFTER_S)})

    def response(self) -> Response:
        return json_response(self.problem, self.status, self.headers)


def json_response(value: object, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(encode(value), status, headers, JSON)
