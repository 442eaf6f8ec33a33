"""Checks a set-up, and says what to change."""

from collections.abc import Callable, Iterator

from monitoring.doctor import store, topics, traffic
from monitoring.doctor.findings import Check, Finding
from optimizer.errors import AdbanditError
from optimizer.services import Services


def examine(services: Services) -> list[Check]:
    def run(subject: str, check: Callable[[Services], Iterator[Finding]]) -> list[Check]:
        found: list[Check] = []
        try:
            for status, message in check(services):
                found.append(Check(subject, status, message))
        except AdbanditError as error:
            found.append(Check(subject, "problem", str(error)))
        return found

    redis, kafka = run("redis", store.check_server), run("kafka", topics.check_existence)
    if any(check.status == "problem" for check in kafka):
        return redis + kafka
    checks = redis + kafka + run("sources", topics.check_sources) + run("retention", topics.check_retention)
    if redis[0].status == "ok":
        checks += run("memory", store.project_memory) + run("progress", traffic.check_progress)
    return checks
