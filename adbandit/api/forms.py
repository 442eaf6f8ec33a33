"""Turns what an admin typed into an experiment's table, which is then checked like any other."""

import re
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from optimizer.experiments.definitions import table_of
from optimizer.experiments.errors import Invalid
from optimizer.experiments.experiment import Experiment

Form = dict[str, str]

MOST_CREATIVE_FIELDS = 12


def new_experiment(form: Form) -> dict[str, Any]:
    return {
        "arms": _items(form.get("arms", "").splitlines()),
        "reward": form.get("reward", "click"),
        "holdout": _whole_number(form, "holdout") / 100,
        "context": _items(form.get("context", "").split(",")),
        "timezone": form.get("timezone", "").strip() or "UTC",
    }


def creative_fields(experiment: Experiment) -> list[str]:
    """The texts that the other ads have, since the site will expect the same of a new one."""
    creatives = (ad.data or {} for ad in experiment.definition.ads.values())
    fields = dict.fromkeys(key for data in creatives for key, value in data.items() if isinstance(value, str))
    return list(fields)[:MOST_CREATIVE_FIELDS] or ["headline"]


def with_new_ad(experiment: Experiment, form: Form) -> dict[str, Any]:
    table = table_of(experiment.definition)
    name, zone = form.get("arm", "").strip(), ZoneInfo(experiment.definition.timezone)
    if name in experiment.definition.arms:
        raise Invalid(f"There is already an ad named {name!r}. Choose another name.")
    typed = {key: text.strip() for key, text in form.items() if text.strip()}
    ad: dict[str, Any] = {key: _moment(key, typed[key], zone) for key in ("starts", "ends") if key in typed}
    if data := {key.removeprefix("data."): text for key, text in typed.items() if key.startswith("data.")}:
        ad["data"] = data
    if "url" in typed:
        ad["url"] = typed["url"]
    if "budget" in typed:
        ad["budget"] = _whole_number(typed, "budget")
    return table | {"arms": [*table["arms"], name], "ads": table.get("ads", {}) | ({name: ad} if ad else {})}


def _items(texts: list[str]) -> list[str]:
    return [text.strip() for text in texts if text.strip()]


def _whole_number(form: Form, key: str) -> int:
    if not re.fullmatch("[0-9]{1,15}", digits := form.get(key, "0").strip()):
        raise Invalid(f"The {key} must be a whole number.")
    return int(digits)


def _moment(key: str, text: str, zone: ZoneInfo) -> str:
    try:
        typed = datetime.fromisoformat(text)
    except ValueError:
        raise Invalid(f"`{key}` must be a date and time, like 2027-03-01 09:00.") from None
    return typed.replace(tzinfo=typed.tzinfo or zone).isoformat()
