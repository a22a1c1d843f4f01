"""What each namespace's pods draw from each budget."""

from collections import defaultdict

from scoring.model.snapshot import Snapshot

Use = dict[tuple[str, str, str], float]
"""By budget, site and namespace."""


def use_by_namespace(snapshot: Snapshot) -> Use:
    placed = snapshot.placed
    layout = snapshot.budgets.layout
    use: Use = defaultdict(float)
    if not len(placed.lines):
        return use
    pods = [placed.all_pods[line] for line in placed.lines.tolist()]
    namespaces = [pod and pod.key.partition("/")[0] for pod in pods]
    for row, site_of in enumerate(layout.site_of):
        draws = placed.likely_draws(snapshot.impact.budget_rows.start + row).tolist()
        sites = site_of[placed.column].tolist()
        for namespace, site, draw in zip(namespaces, sites, draws, strict=True):
            if namespace and site < len(layout.site_keys):
                use[*layout.site_keys[site], namespace] += draw
    return use
