"""Writes dashboards/*.json, which Grafana loads. Run it with `make dashboards`."""

from pathlib import Path

from grafana_foundation_sdk.cog.encoder import JSONEncoder

from monitoring.grafana.operations import operations
from monitoring.grafana.results import results

DIRECTORY = Path(__file__).with_name("dashboards")


def render() -> dict[Path, str]:
    encoder = JSONEncoder(indent=2, sort_keys=True)
    boards = {"results.json": results(), "operations.json": operations()}
    return {DIRECTORY / name: encoder.encode(board.build()) + "\n" for name, board in boards.items()}


if __name__ == "__main__":
    for path, text in render().items():
        path.write_text(text, encoding="utf-8")
