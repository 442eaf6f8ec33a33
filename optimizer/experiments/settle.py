"""Writes changes to the catalog, and reads the topic back to learn whether they won."""

from collections.abc import Callable, Mapping

from optimizer.experiments.catalog import Catalog
from optimizer.experiments.errors import Conflict
from optimizer.experiments.proposals import Proposal

ATTEMPTS = 20
# Works out a change from the catalog as it is at that moment.
Plan = Callable[[], Proposal]


def settle(catalog: Catalog, plans: Mapping[str, Plan], proposals: dict[str, Proposal]) -> dict[str, Proposal]:
    """Writes the proposals. One that loses a race is planned again, from what won."""
    labels = list(plans)
    for _ in range(ATTEMPTS):
        labels = _losers(catalog, {label: proposals[label] for label in labels})
        if not labels:
            return proposals
        try:
            proposals |= {label: plans[label]() for label in labels}
        except Conflict as conflict:
            made = [label for label, proposal in proposals.items() if proposal.revision and label not in labels]
            raise Conflict(f"{conflict} These were changed: {', '.join(made)}." if made else conflict) from None
    raise Conflict(f"Others keep changing {labels[0]}, so this change to it was not made. Try again.")


def _losers(catalog: Catalog, proposals: Mapping[str, Proposal]) -> list[str]:
    revisions = {label: proposal.revision for label, proposal in proposals.items() if proposal.revision}
    if not revisions:
        return []
    # Retirements go first, so that no reader sees an ad that is neither listed nor retired.
    catalog.write([*(r for proposal in proposals.values() for r in proposal.retired), *revisions.values()])
    won = catalog.sync()
    lost = [label for label, revision in revisions.items() if revision.key not in won]
    replaced = [key for label in revisions if label not in lost for key in proposals[label].replaces if key]
    catalog.write([], [*replaced, *(revisions[label].key for label in lost)])
    return lost
