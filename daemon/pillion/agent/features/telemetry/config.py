"""Whether a session sends telemetry, where to, and with how much in it. All of it comes from its environment."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import unquote

from pillion.config.entries import is_web_address
from pillion.errors import PillionError

_SWITCHES = ("PILLION_ENABLE_TELEMETRY", "CLAUDE_CODE_ENABLE_TELEMETRY")
_SIGNALS = ("logs", "metrics")
_USUAL_INTERVAL = 5.0


@dataclass(frozen=True, slots=True)
class Target:
    signal: str
    url: str = field(repr=False)
    headers: Mapping[str, str] = field(repr=False)
    is_json: bool


@dataclass(frozen=True, slots=True)
class Config:
    targets: tuple[Target, ...]
    resource: Mapping[str, str]
    interval: float
    has_prompts: bool
    has_tool_details: bool
    has_tool_content: bool


def read_config(environment: Mapping[str, str]) -> Config | None:
    def is_on(name: str) -> bool:
        return environment.get(name, "").strip().lower() in ("1", "true", "yes", "on")

    switch = next((name for name in _SWITCHES if environment.get(name)), None)
    if not switch or not is_on(switch) or is_on("OTEL_SDK_DISABLED"):
        return None
    exporters = {signal: environment.get(f"OTEL_{signal.upper()}_EXPORTER", "") for signal in _SIGNALS}
    wanted = [signal for signal, named in exporters.items() if "otlp" in named or not any(exporters.values())]
    for signal, named in exporters.items():
        if signal not in wanted and named.strip() not in ("", "none", "console", "prometheus"):
            raise PillionError(f"OTEL_{signal.upper()}_EXPORTER must be otlp or none.")
    resource = {"service.name": "pillion"} | _pairs(environment.get("OTEL_RESOURCE_ATTRIBUTES", ""))
    interval = environment.get("OTEL_LOGS_EXPORT_INTERVAL", "").strip()
    return Config(
        tuple(_target(signal, environment) for signal in wanted),
        resource | {"service.name": environment.get("OTEL_SERVICE_NAME") or resource["service.name"]},
        int(interval) / 1000 if interval.isascii() and interval.isdecimal() and len(interval) < 9 else _USUAL_INTERVAL,
        is_on("OTEL_LOG_USER_PROMPTS"),
        is_on("OTEL_LOG_TOOL_DETAILS"),
        is_on("OTEL_LOG_TOOL_CONTENT"),
    )


def _target(signal: str, environment: Mapping[str, str]) -> Target:
    def own(name: str) -> str:
        return environment.get(f"OTEL_EXPORTER_OTLP_{signal.upper()}_{name}", "").strip()

    def shared(name: str) -> str:
        return environment.get(f"OTEL_EXPORTER_OTLP_{name}", "").strip()

    protocol = own("PROTOCOL") or shared("PROTOCOL") or "http/protobuf"
    if protocol not in ("http/protobuf", "http/json"):
        raise PillionError("OTEL_EXPORTER_OTLP_PROTOCOL must be http/protobuf or http/json. Those use port 4318.")
    if not is_web_address(url := own("ENDPOINT") or f"{shared('ENDPOINT').rstrip('/')}/v1/{signal}"):
        raise PillionError("OTEL_EXPORTER_OTLP_ENDPOINT must name your collector, as in http://localhost:4318.")
    headers = {name.lower(): value for name, value in _pairs(own("HEADERS") or shared("HEADERS")).items()}
    return Target(signal, url, headers, protocol == "http/json")


def _pairs(text: str) -> dict[str, str]:
    parts = (one.partition("=") for one in text.split(","))
    return {name.strip(): unquote(value.strip()) for name, found, value in parts if found and name.strip()}
