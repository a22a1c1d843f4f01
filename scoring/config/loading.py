"""Reading a config file. HappyEdge's plugin lists become plain settings here, and go no further."""

from typing import Any, NamedTuple

from runtime.configfile import ConfigFile
from scoring.config.profile import Stages, find_profile
from scoring.config.schema import Args, Config
from scoring.config.sources import Metric


class WrittenConfig(NamedTuple):
    """As the file has it. Only `berth check` looks at this, to say what is switched off."""

    args: Args
    stages: Stages

    def in_force(self) -> Config:
        args = self.args
        stages = self.stages
        changes: dict[str, Any] = {}
        if not stages.budgets:
            changes["cluster_metrics"] = {}
        if not stages.cooldown:
            changes["post_bind_delay"] = 0.0
        if not stages.limits:
            changes["metrics"] = self._without_limits(args.metrics)
            changes["groups"] = {
                group: self._without_limits(metrics) for group, metrics in args.groups.items()
            }
        return Config(
            args=args.model_copy(update=changes),
            ranks_by_metrics=stages.ranking,
            preferences=stages.preferences,
        )

    def _without_limits(self, metrics: dict[str, Metric]) -> dict[str, Metric]:
        changes: dict[str, Any] = {"limit": False, "on_breach": "ignore"}
        if not self.stages.ranking:
            # Nothing depends on such a metric, so no pod waits for it.
            changes["on_outage"] = "schedule"
        return {name: metric.model_copy(update=changes) for name, metric in metrics.items()}


def parse_written(text: str, name: str) -> WrittenConfig:
    return written_in(ConfigFile.parse(text, name))


def written_in(file: ConfigFile) -> WrittenConfig:
    stages, args, at = find_profile(file)
    return WrittenConfig(args=file.read(Args, args, at), stages=stages)


def parse_config(text: str, name: str) -> Config:
    return parse_written(text, name).in_force()
