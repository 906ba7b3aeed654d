"""Encodes records as OTLP messages. Only this module needs the `telemetry` extra.

The SDK's exporters are not used. They mix in the daemon's own OTEL_ variables, and so would send the token for one
session's collector to another's.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from google.protobuf.json_format import MessageToJson  # type: ignore[import-untyped,unused-ignore]
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.logs.v1.logs_pb2 import SEVERITY_NUMBER_INFO
from opentelemetry.proto.metrics.v1.metrics_pb2 import AGGREGATION_TEMPORALITY_DELTA

from pillion import __version__
from pillion.agent.features.telemetry.config import Target
from pillion.agent.features.telemetry.records import Record, Value
from pillion.text.content import well_formed

_FIELDS = {bool: "bool_value", int: "int_value", float: "double_value", str: "string_value"}


def encode(target: Target, resource: Mapping[str, str], records: Sequence[Record], span: tuple[float, float]) -> bytes:
    """The body of one export request. `span` is the start and end of the period that the metrics cover."""
    sender = {"attributes": _attributes({"service.version": __version__, **resource})}
    scope = {"name": "pillion", "version": __version__}
    message: Any
    if target.signal == "logs":
        logs: Any = {
            "resource": sender,
            "scope_logs": [{"scope": scope, "log_records": list(map(_log_record, records))}],
        }
        message = ExportLogsServiceRequest(resource_logs=[logs])
    else:
        metrics: Any = {"resource": sender, "scope_metrics": [{"scope": scope, "metrics": _sums(records, span)}]}
        message = ExportMetricsServiceRequest(resource_metrics=[metrics])
    if target.is_json:
        return str(MessageToJson(message, indent=None, use_integers_for_enums=True)).encode()
    return bytes(message.SerializeToString())


def _log_record(record: Record) -> dict[str, object]:
    return {
        "time_unix_nano": int(record.at * 1e9),
        "observed_time_unix_nano": int(record.at * 1e9),
        "severity_number": SEVERITY_NUMBER_INFO,
        "event_name": f"pillion.{record.name}",
        "body": {"string_value": f"pillion.{record.name}"},
        "attributes": _attributes({"event.name": record.name, **record.attributes}),
    }


def _sums(records: Sequence[Record], span: tuple[float, float]) -> list[dict[str, object]]:
    """One delta sum for each metric, with a data point for each distinct set of attributes."""
    totals: dict[tuple[str, str], dict[Any, float]] = defaultdict(lambda: defaultdict(float))
    for record in records:
        attributes = tuple(record.attributes.items())
        totals[record.name, record.unit][attributes] += record.amount or 0
    times = {"start_time_unix_nano": int(span[0] * 1e9), "time_unix_nano": int(span[1] * 1e9)}
    kind = {"is_monotonic": True, "aggregation_temporality": AGGREGATION_TEMPORALITY_DELTA}
    metrics: list[dict[str, object]] = []
    for (name, unit), series in totals.items():
        points = [{"attributes": _attributes(dict(key)), "as_double": total, **times} for key, total in series.items()]
        metrics.append({"name": f"pillion.{name}", "unit": unit, "sum": {"data_points": points, **kind}})
    return metrics


def _attributes(values: Mapping[str, Value]) -> list[dict[str, object]]:
    attributes: list[dict[str, object]] = []
    for key, value in values.items():
        if value is None:
            continue
        field = _FIELDS[type(value)]
        if isinstance(value, str):
            value = well_formed(value)
        attributes.append({"key": well_formed(key), "value": {field: value}})
    return attributes
