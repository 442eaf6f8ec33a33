"""What a check comes to."""

from typing import Literal

from msgspec import Struct

# Only a problem makes `doctor` fail.
Status = Literal["ok", "warning", "problem"]
Finding = tuple[Status, str]


class Check(Struct):
    subject: str
    status: Status
    message: str
