"""The limits on what users send, and the types that enforce them."""

from typing import Annotated

from msgspec import Meta

MAX_RECORD_BYTES = 64 * 1024
MAX_NAME_LENGTH = 256
MAX_ARMS = 1000
MAX_FEATURES = 8
MAX_SLOTS = 20
MAX_VALUE = 1e9
MAX_COUNT = 10**12
MAX_SEQ = 2**28 - 1
# Epoch seconds stay below this until the year 5138, and epoch milliseconds passed it in 1973.
MIN_TS = 10**11

Name = Annotated[str, Meta(min_length=1, max_length=MAX_NAME_LENGTH)]
