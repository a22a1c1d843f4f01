"""The scorer's config as the Helm chart makes it from a values file."""

from importlib import resources
from typing import NamedTuple

from kube.annotations import DEFAULT_SCHEDULER_NAME
from kube.objects import Json, dig
from runtime.configfile import ConfigFile
from runtime.errors import quote
from runtime.yaml_reader import parse_yaml
from scoring.config.loading import WrittenConfig, written_in
from scoring.config.schema import Args

PROMETHEUS_URL = "http://prometheus-operated.monitoring.svc:9090"
ONLY_IN_VALUES = frozenset(
    {
        *("image", "schedulerName", "priorityClassName", "verbose"),
        *("webhook", "certificates", "scheduler", "scorer", "monitoring"),
    }
)
_SCORERS_OWN = {each.alias for each in Args.model_fields.values()} - {"prometheusURL"}
_DEFAULTS = "scorer-defaults.yaml"


class Setup(NamedTuple):
    config: WrittenConfig
    scheduler_name: str = DEFAULT_SCHEDULER_NAME


def scorer_defaults() -> Json:
    text = resources.files("berth").joinpath(_DEFAULTS).read_text()
    defaults: Json = parse_yaml(text, _DEFAULTS).value
    return defaults


def parse_config_or_values(text: str, name: str) -> Setup:
    file = ConfigFile.parse(text, name)
    values = file.data
    if ONLY_IN_VALUES.isdisjoint(values):
        return Setup(written_in(file))

    own = dig(values, "scorer", "config") or {}
    if config_map := dig(values, "scorer", "existingConfigMap"):
        problem = f"the config is in ConfigMap {quote(config_map)}; check its config.yaml"
        file.note(["scorer", "existingConfigMap"], problem)
    if not isinstance(own, dict):
        file.note(["scorer", "config"], f"{quote(own)} is not a mapping; write key: value lines")
    for key in (key for key in values if key in _SCORERS_OWN):
        file.note([key], "Helm would not pass this on; move it under scorer.config")
    if file.mistakes:
        raise file.failure()

    url = values.get("prometheusURL") or PROMETHEUS_URL
    merged = {**scorer_defaults(), "prometheusURL": url, **own}
    config = written_in(ConfigFile(name, merged, root=("scorer", "config")))
    return Setup(config, str(values.get("schedulerName") or DEFAULT_SCHEDULER_NAME))
