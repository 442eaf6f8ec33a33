"""The on-call engineer's dashboard: is it healthy, and is it keeping up?"""

from grafana_foundation_sdk.builders.dashboard import Dashboard

from monitoring.grafana.panels import Queries, board, lines, number

LAG = "max by (topic, partition) (adbandit_consumer_lag)"
# The timestamp is zero until a first commit, and decades would flatten the chart.
SINCE_COMMIT = "time() - (adbandit_last_commit_timestamp_seconds > 0)"
READY_WORKERS = "sum(adbandit_ready and adbandit_last_commit_timestamp_seconds) or vector(0)"
ABOUT_COMMIT = "A healthy worker commits about once a second, even when idle."
ABOUT_LAG = "Records on Kafka that no worker has read yet."

UNCOUNTED = {
    "{{outcome}}": 'max by (outcome) (adbandit_uncounted_events{experiment="$experiment"})',
    "rejected, of no known experiment": 'max(adbandit_uncounted_events{experiment="", outcome="rejected"})',
    "duplicate clicks with another value": 'max(adbandit_conflicting_clicks{experiment="$experiment"})',
    "skipped by sources, of any experiment": "max(adbandit_skipped_records)",
}
FULLEST = {"Used": "max(adbandit_redis_fullest_ratio)"}
MEMORY = {"Used": "max(adbandit_redis_memory_bytes)", "Limit": "max(adbandit_redis_memory_limit_bytes > 0)"}


def _rate(metric: str, label: str) -> str:
    return f"sum by ({label}) (rate({metric}[$__rate_interval]))"


def _quantiles(histogram: str) -> Queries:
    buckets = _rate(f"{histogram}_bucket", "le")
    return {f"p{percent}": f"histogram_quantile({percent / 100}, {buckets})" for percent in (50, 99)}


def operations() -> Dashboard:
    http = {
        "{{state}} decisions": _rate("adbandit_http_decisions_total", "state"),
        "{{outcome}} events": _rate("adbandit_http_events_total", "outcome"),
        "decisions not logged": "sum(rate(adbandit_dropped_decisions_total[$__rate_interval]))",
    }
    links = {
        "{{outcome}}": _rate("adbandit_link_visits_total", "outcome"),
        "not written to Kafka": "sum(rate(adbandit_dropped_link_visits_total[$__rate_interval]))",
    }
    return board(
        "Operations",
        [
            number("Workers ready", READY_WORKERS, "none", "Workers that reach both Kafka and Redis."),
            number("Lag", f"sum({LAG})", "short", ABOUT_LAG),
            number("Oldest commit", f"max({SINCE_COMMIT})", "s", ABOUT_COMMIT),
            number("Remembered ids", "max(adbandit_remembered_ids)", "short", "Kept to dedupe and join."),
            lines(
                "Events by outcome",
                {"{{outcome}}": _rate("adbandit_events_total", "outcome")},
                "cps",
                "Per second, over all workers and experiments.",
            ),
            lines("Lag by partition", {"{{topic}} {{partition}}": LAG}, "short", ABOUT_LAG),
            lines(
                "Decision latency",
                _quantiles("adbandit_decision_latency_seconds"),
                "s",
                "From a request on Kafka to its answer.",
            ),
            lines("Batch time", _quantiles("adbandit_batch_seconds"), "s", "One step of a worker."),
            lines("Time since the last commit", {"{{instance}}": SINCE_COMMIT}, "s", ABOUT_COMMIT),
            lines("Redis memory", MEMORY, "bytes", "Learning waits when Redis reaches its limit."),
            lines("Events not counted in $experiment", UNCOUNTED, "short", "Totals, as in the report."),
            lines("HTTP API", http, "cps", "A decision is stale while Kafka or Redis is away."),
            lines("Tracking links", links, "cps", "Visits by crawlers and prefetches are ignored."),
            lines("Fullest Redis primary", FULLEST, "percentunit", "Its use of its limit, or zero with no limit."),
        ],
    )
