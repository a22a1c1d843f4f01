"""The series that exporters give for power and heat, and what each leaves out."""

from enum import Enum, auto
from typing import NamedTuple


class Scope(Enum):
    MACHINE = auto()
    """It may include any other series' watts, so nothing is added to it."""
    CPU = auto()
    GPU = auto()
    ESTIMATE = auto()
    """Of a machine, by a model. Any meter is better."""


class Signal(NamedTuple):
    """One metric of an exporter."""

    name: str
    matcher: str = ""
    part_labels: tuple[str, ...] = ()
    """The first of these that it has tells apart the parts of a node that add up."""
    is_a_counter: bool = False
    in_a_watt: float = 1.0


class Exporter(NamedTuple):
    title: str
    scope: Scope
    signals: tuple[Signal, ...]
    """They add up. Only the first must be there."""
    leaves_out: str
    by_pod: Signal | None = None


_RAPL_PARTS = ("path", "index")
_KEPLER_ZONES = 'zone=~"package|dram"'
_ACPI_METER = '".*acpi000d.*"'
_BY_A_MODEL = '".*(model|estimat).*"'
_BEYOND_THE_CPU = "fans, disks, network cards and the power supply's losses"
_A_BMC = "nothing of a machine. A BMC may repeat a reading for a minute or so"
_A_WRAP = "Its counter wraps, and then reads low for a moment"


def _rapl(domain: str) -> Signal:
    return Signal(f"node_rapl_{domain}_joules_total", part_labels=_RAPL_PARTS, is_a_counter=True)


def _old_kepler(matcher: str) -> tuple[Signal]:
    name = "kepler_node_platform_joules_total"
    return (Signal(name, matcher, part_labels=("mode",), is_a_counter=True),)


_OLD_KEPLERS_PODS = Signal("kepler_container_joules_total", is_a_counter=True)
_DCGM = Signal("DCGM_FI_DEV_POWER_USAGE", part_labels=("UUID", "gpu"))
_AMD = Signal("gpu_power_usage", part_labels=("serial_number", "gpu_id"))

# Of two that read the same, the earlier is taken.
POWER = (
    Exporter("IPMI", Scope.MACHINE, (Signal("ipmi_dcmi_power_consumption_watts"),), _A_BMC),
    Exporter("iDRAC", Scope.MACHINE, (Signal("idrac_power_control_consumed_watts"),), _A_BMC),
    Exporter("Kepler's platform meter", Scope.MACHINE, (Signal("kepler_platform_watts"),), _A_BMC),
    Exporter(
        title="node-exporter's ACPI meter",
        scope=Scope.MACHINE,
        signals=(Signal("node_hwmon_power_average_watt", f"chip=~{_ACPI_METER}"),),
        leaves_out="nothing of a machine",
    ),
    Exporter(
        title="Kepler's platform meter, up to 0.9",
        scope=Scope.MACHINE,
        signals=_old_kepler(f"source!~{_BY_A_MODEL}"),
        leaves_out="nothing of a machine",
        by_pod=_OLD_KEPLERS_PODS,
    ),
    Exporter(
        title="node-exporter's RAPL psys",
        scope=Scope.MACHINE,
        signals=(_rapl("psys"),),
        leaves_out=f"whatever the board's maker did not wire to it. {_A_WRAP}",
    ),
    Exporter(
        title="Kepler's psys zone",
        scope=Scope.MACHINE,
        signals=(Signal("kepler_node_cpu_watts", 'zone="psys"'),),
        leaves_out="whatever the board's maker did not wire to it",
        by_pod=Signal("kepler_pod_cpu_watts", 'zone="psys"', part_labels=("zone",)),
    ),
    Exporter(
        title="Kepler's CPU zones",
        scope=Scope.CPU,
        signals=(Signal("kepler_node_cpu_watts", _KEPLER_ZONES, part_labels=("path", "zone")),),
        leaves_out=_BEYOND_THE_CPU,
        by_pod=Signal("kepler_pod_cpu_watts", _KEPLER_ZONES, part_labels=("zone",)),
    ),
    Exporter(
        title="node-exporter's RAPL",
        scope=Scope.CPU,
        signals=(_rapl("package"), _rapl("dram")),
        leaves_out=f"{_BEYOND_THE_CPU}. {_A_WRAP}",
    ),
    Exporter(
        title="Scaphandre",
        scope=Scope.MACHINE,  # It reads psys where there is one.
        signals=(Signal("scaph_host_power_microwatts", in_a_watt=1e6),),
        leaves_out=f"{_BEYOND_THE_CPU}, unless the board has a psys meter",
    ),
    Exporter("DCGM", Scope.GPU, (_DCGM,), "all but NVIDIA's GPUs", by_pod=_DCGM),
    Exporter("AMD's exporter", Scope.GPU, (_AMD,), "all but AMD's GPUs", by_pod=_AMD),
    Exporter(
        title="node-exporter's largest power sensor",
        scope=Scope.MACHINE,  # It may be a GPU's, or a supply's.
        signals=(Signal("node_hwmon_power_average_watt", f"chip!~{_ACPI_METER}"),),
        leaves_out="all that this one sensor does not see",
    ),
    Exporter(
        title="Kepler's estimate, up to 0.9",
        scope=Scope.ESTIMATE,
        signals=_old_kepler(f"source=~{_BY_A_MODEL}"),
        leaves_out="any true reading, since a model makes it up from CPU use",
        by_pod=_OLD_KEPLERS_PODS,
    ),
)
HEAT = (Signal("node_hwmon_temp_celsius"), Signal("node_thermal_zone_temp"))

TO_INSTALL = (
    "For whole servers, install ipmi_exporter or idrac_exporter. For GPUs, install dcgm-exporter "
    "or AMD's device metrics exporter. For CPUs, install Kepler, or run node-exporter as root "
    "so that it can read RAPL."
)
