"""The manual's links, examples and reference, so that they cannot drift.

The tutorial and the recipes are run in `e2e/`. `deploy/test_install.py` compares the metrics' page
with what the servers export.
"""

import json
import re

import pytest

from berth.cli import berth
from berth.sandbox.objects import pod
from kube import annotations
from runtime.yaml_reader import parse_yaml
from scoring.config.loading import parse_config
from scoring.config.schema import Args
from tests.support.paths import ROOT
from webhook.config import _Config
from webhook.rules.summary import additions

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(DOCS.rglob("*.md"))]
EXAMPLES = {
    f"{page.name}-{number}": parse_yaml(text, page.name).value
    for page in PAGES
    if page.name != "tutorial.md"
    for number, text in enumerate(re.findall(r"```yaml\n(.*?)```", page.read_text(), re.DOTALL))
}
OBJECTS = [name for name, example in EXAMPLES.items() if "kind" in example]


def links(page):
    found = re.findall(r"\]\((?!https://)([^)#]*)#?([^)]*)\)", page.read_text())
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in found]


def words_in_code(reference_page):
    spans = re.findall(r"`([^`\n]+)`", (DOCS / "reference" / reference_page).read_text())
    return set(re.findall(r"[\w-]+", " ".join(spans)))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    for target, anchor in links(page):
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]


def test_the_readme_leads_to_every_page():
    readme, *others = PAGES

    assert set(others) <= {target for target, _ in links(readme)}


@pytest.mark.parametrize("name", [name for name in EXAMPLES if name not in OBJECTS])
def test_configs_are_valid(name):
    config = {"prometheusURL": "http://127.0.0.1:9090", **EXAMPLES[name]}

    assert parse_config(json.dumps(config), name).args.sources()


@pytest.mark.parametrize("name", OBJECTS)
def test_pods_and_namespaces_make_berth_add_something(lab, webhook, name):
    example = EXAMPLES[name]
    if example["kind"] == "Namespace":
        metadata = example["metadata"]
        lab.opt_in(metadata["annotations"], mode=metadata["labels"]["berth.dev/injection"])
        example = pod("p")
    else:
        lab.opt_in()

    assert additions(example, lab.submit(example, dryRun="All"))


def test_every_config_key_is_in_the_reference():
    scorer = Args.model_json_schema()
    # Kubernetes documents what is inside a selector's expressions, and inside a profile.
    sections = [scorer, *scorer["$defs"].values(), _Config.model_json_schema()]
    keys = {key for section in sections for key in section.get("properties", ())}

    assert keys - {"key", "operator", "values"} - words_in_code("config.md") == set()


def test_every_annotation_is_in_the_reference():
    page = (DOCS / "reference/annotations.md").read_text()
    constants = (value for name, value in vars(annotations).items() if name.isupper())
    keys = {each for each in constants if isinstance(each, str) and "/" in each}

    assert {key for key in keys - {annotations.GROUP_LABEL} if f"`{key}" not in page} == set()


@pytest.mark.parametrize("name", berth.list_commands(None))
def test_every_command_and_flag_is_in_the_reference(name):
    page = (DOCS / "reference/commands.md").read_text()
    row = re.search(rf"(?m)^\| \[?`berth {name}`.*", page)[0]
    shared = {"--kubeconfig", "--listen", "--output", "--scheduler-name", "--verbose"}
    options = (each.secondary_opts or each.opts for each in berth.get_command(None, name).params)
    flags = {flag for spellings in options for flag in spellings if flag.startswith("--")}

    assert set(re.findall(r"--[\w-]+", row)) == flags - shared
    assert shared <= words_in_code("commands.md")
