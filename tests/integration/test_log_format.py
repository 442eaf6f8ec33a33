"""With `--log-format json`, every line on standard error is a JSON object."""

import json


def lines_of(text):
    return [json.loads(line) for line in text.splitlines()]


def test_a_worker_logs_json(ads):
    lines = lines_of(ads.drain("--log-format", "json").stderr)
    assert lines[0].keys() == {"time", "level", "logger", "message"}
    assert any("Metrics are at" in line["message"] for line in lines)


def test_a_failure_is_a_line_of_the_log(cluster):
    (line,) = lines_of(cluster.fail("--log-format", "json", "optimize", ADBANDIT_REDIS="nonsense"))
    assert (line["level"], "URL is not valid" in line["message"]) == ("error", True)
