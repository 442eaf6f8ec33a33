"""JSON, as every record is written."""

import msgspec

# msgspec raises RecursionError for deep nesting, and UnicodeDecodeError for a string that is not UTF-8.
DECODE_ERRORS = (msgspec.DecodeError, RecursionError, UnicodeDecodeError)

encode = msgspec.json.Encoder().encode
