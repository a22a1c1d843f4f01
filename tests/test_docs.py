"""The manual's links and examples, so that they cannot drift."""

import re

import pytest

from berth.sandbox.objects import pod
from runtime.yaml_reader import parse_yaml
from scoring.config.loading import parse_config
from tests.support.paths import ROOT
from webhook.rules.summary import additions

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLES = [
    pytest.param(text, id=f"{page.name}-{number}")
    for page in PAGES
    for number, text in enumerate(re.findall(r"```yaml\n(.*?)```", page.read_text(), re.DOTALL))
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        if path.startswith("https://"):
            continue
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]


@pytest.mark.parametrize("text", EXAMPLES)
def test_examples_work(lab, webhook, text):
    """A pod, or a namespace's defaults, must make Berth add something. The rest are configs."""
    example = parse_yaml(text, "example").value
    if example.get("kind") == "Namespace":
        lab.opt_in(
            example["metadata"]["annotations"],
            mode=example["metadata"]["labels"]["berth.dev/injection"],
        )
        example = pod("p")
    elif example.get("kind") == "Pod":
        lab.opt_in()
    else:
        assert parse_config(text, "example").args.prometheus_url
        return

    assert additions(example, lab.submit(example, dryRun="All"))
