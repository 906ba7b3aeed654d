"""Reads from a session's environment whether it sends telemetry, where to, and with how much content."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import unquote

from pillion.config.entries import is_web_address
from pillion.errors import PillionError

_SWITCHES = ("PILLION_ENABLE_TELEMETRY", "CLAUDE_CODE_ENABLE_TELEMETRY")
_SIGNALS = ("logs", "metrics")
_DEFAULT_INTERVAL = 5.0


@dataclass(frozen=True, slots=True)
class Target:
    """The collector's endpoint for one `signal`, which is "logs" or "metrics"."""

    signal: str
    url: str = field(repr=False)
    headers: Mapping[str, str] = field(repr=False)
    is_json: bool


@dataclass(frozen=True, slots=True)
class Config:
    """A session's telemetry settings. The `has_` fields say which private content the user has chosen to include."""

    targets: tuple[Target, ...]
    resource: Mapping[str, str]  # The attributes that describe the sender.
    interval: float  # Seconds between exports.
    has_prompts: bool
    has_tool_details: bool
    has_tool_content: bool


def read_config(environment: Mapping[str, str]) -> Config | None:
    """The settings that the OTEL_ variables give, or None if telemetry is off."""

    def is_on(name: str) -> bool:
        return environment.get(name, "").strip().lower() in ("1", "true", "yes", "on")

    switches = [name for name in _SWITCHES if environment.get(name)]  # The first that is set decides.
    if not switches or not is_on(switches[0]) or is_on("OTEL_SDK_DISABLED"):
        return None
    resource = {"service.name": "pillion"} | _parse_pairs(environment.get("OTEL_RESOURCE_ATTRIBUTES", ""))
    if service_name := environment.get("OTEL_SERVICE_NAME"):
        resource["service.name"] = service_name
    return Config(
        targets=tuple(_target(signal, environment) for signal in _exported_signals(environment)),
        resource=resource,
        interval=_interval(environment),
        has_prompts=is_on("OTEL_LOG_USER_PROMPTS"),
        has_tool_details=is_on("OTEL_LOG_TOOL_DETAILS"),
        has_tool_content=is_on("OTEL_LOG_TOOL_CONTENT"),
    )


def _exported_signals(environment: Mapping[str, str]) -> list[str]:
    """The signals whose exporter is otlp, or all of them if no exporter is set."""
    exporters = {signal: environment.get(f"OTEL_{signal.upper()}_EXPORTER", "") for signal in _SIGNALS}
    if not any(exporters.values()):
        return list(_SIGNALS)
    signals = []
    for signal, exporter in exporters.items():
        if "otlp" in exporter:
            signals.append(signal)
        elif exporter.strip() not in ("", "none", "console", "prometheus"):
            raise PillionError(f"OTEL_{signal.upper()}_EXPORTER must be otlp or none.")
    return signals


def _interval(environment: Mapping[str, str]) -> float:
    milliseconds = environment.get("OTEL_LOGS_EXPORT_INTERVAL", "").strip()
    if milliseconds.isascii() and milliseconds.isdecimal() and len(milliseconds) < 9:
        return int(milliseconds) / 1000
    return _DEFAULT_INTERVAL


def _target(signal: str, environment: Mapping[str, str]) -> Target:
    def for_signal(name: str) -> str:
        return environment.get(f"OTEL_EXPORTER_OTLP_{signal.upper()}_{name}", "").strip()

    def shared(name: str) -> str:
        return environment.get(f"OTEL_EXPORTER_OTLP_{name}", "").strip()

    protocol = for_signal("PROTOCOL") or shared("PROTOCOL") or "http/protobuf"
    if protocol not in ("http/protobuf", "http/json"):
        raise PillionError("OTEL_EXPORTER_OTLP_PROTOCOL must be http/protobuf or http/json. Those use port 4318.")
    url = for_signal("ENDPOINT") or f"{shared('ENDPOINT').rstrip('/')}/v1/{signal}"
    if not is_web_address(url):
        raise PillionError("OTEL_EXPORTER_OTLP_ENDPOINT must name your collector, as in http://localhost:4318.")
    headers = {name.lower(): value for name, value in _parse_pairs(for_signal("HEADERS") or shared("HEADERS")).items()}
    return Target(signal, url, headers, protocol == "http/json")


def _parse_pairs(text: str) -> dict[str, str]:
    """Parse `name=value,name=value`, in which values are percent-encoded."""
    pairs = {}
    for item in text.split(","):
        name, separator, value = item.partition("=")
        if separator and name.strip():
            pairs[name.strip()] = unquote(value.strip())
    return pairs
