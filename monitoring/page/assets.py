"""The page's scripts and styles, and the policy that lets nothing else load or run."""

import base64
import hashlib
from functools import cache
from importlib.resources import files

from xxhash import xxh3_64_hexdigest

# Plotly styles its charts with inline attributes.
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; base-uri 'none'"


@cache
def static(name: str) -> str:
    return files("monitoring.page").joinpath("static", name).read_text(encoding="utf-8")


@cache
def plotly_script() -> str:
    return files("plotly").joinpath("package_data", "plotly.min.js").read_text(encoding="utf-8")


@cache
def plotly_path() -> str:
    """Named after its content, so that a browser may keep it for good."""
    return f"static/plotly-{xxh3_64_hexdigest(plotly_script().encode())}.js"


@cache
def file_policy() -> str:
    return f"{_POLICY}; form-action 'none'; script-src {_allowing(plotly_script(), static('charts.js'))}"


@cache
def live_policy() -> str:
    scripts = _allowing(static("charts.js"), static("live.js"))
    return f"{_POLICY}; script-src 'self' {scripts}; connect-src 'self'; form-action 'self'; frame-ancestors 'none'"


def _allowing(*scripts: str) -> str:
    digests = (hashlib.sha256(script.encode()).digest() for script in scripts)
    return " ".join(f"'sha256-{base64.b64encode(digest).decode()}'" for digest in digests)
