import json

import pytest
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest

from pillion.agent.features.telemetry.config import read_config
from pillion.errors import PillionError
from tests.kit.cast import delegates
from tests.kit.model import KEY, calls, fails
from tests.kit.receiver import Receiver
from tests.kit.waiting import until

slow = pytest.mark.slow
MARKERS = {
    "OTEL_LOG_USER_PROMPTS": b"IN-PROMPT",
    "OTEL_LOG_TOOL_DETAILS": b"IN-NAME",
    "OTEL_LOG_TOOL_CONTENT": b"IN-FILE",
}


@pytest.fixture
def collector():
    with Receiver() as receiver:
        receiver.env = {"PILLION_ENABLE_TELEMETRY": "1", "OTEL_EXPORTER_OTLP_ENDPOINT": receiver.url}
        # One batch a turn, so that nothing is still on its way when the collector closes.
        receiver.env |= {"OTEL_LOGS_EXPORTER": "otlp", "OTEL_LOGS_EXPORT_INTERVAL": "600000"}
        yield receiver


def bodies(collector, signal):
    return [post.body for post in collector.posts if post.path == f"/v1/{signal}"]


def events(collector):
    return [
        {one.key: getattr(one.value, one.value.WhichOneof("value")) for one in record.attributes}
        for body in bodies(collector, "logs")
        for record in ExportLogsServiceRequest.FromString(body).resource_logs[0].scope_logs[0].log_records
    ]


def total(collector, name):
    return sum(
        point.as_double
        for body in bodies(collector, "metrics")
        for metric in ExportMetricsServiceRequest.FromString(body).resource_metrics[0].scope_metrics[0].metrics
        for point in metric.sum.data_points
        if metric.name == name
    )


async def turns_arrive(collector, count=1):
    await until(lambda: [one["event.name"] for one in events(collector)].count("turn_end") == count)


@pytest.mark.parametrize("opted", [None, *(pytest.param(name, marks=slow) for name in MARKERS)])
async def test_content_is_left_out_unless_it_is_asked_for(project, session, model, collector, opted):
    project.write("IN-NAME.txt", "IN-FILE")
    model.will(fails(529, 0, "IN-PROMPT"), calls("Read", file_path="IN-NAME.txt"))
    more = {"OTEL_EXPORTER_OTLP_HEADERS": "Authorization=Bearer%20t0k"} | ({opted: "1"} if opted else {})
    client = await session(env=collector.env | more)
    await client.turn("IN-PROMPT")
    await turns_arrive(collector)

    sent = b"".join(post.body for post in collector.posts)
    assert [name for name, marker in MARKERS.items() if marker in sent] == [opted] * bool(opted)
    assert KEY.encode() not in sent
    assert [one["event.name"] for one in events(collector)] == [
        *("user_prompt", "api_error", "api_request", "tool_result", "api_request", "turn_end")
    ]
    read = events(collector)[3]
    assert (read["tool_name"], read["success"], read["session.id"]) == ("Read", True, client.id)
    assert collector.posts[0].headers["authorization"] == "Bearer t0k"


@slow
async def test_tokens_are_counted_once_with_a_subagents(session, cast, collector):
    cast.will("lead", delegates())
    client = await session(env=collector.env | {"OTEL_METRICS_EXPORTER": "otlp"})
    end = await client.turn("go")
    await turns_arrive(collector, 2)

    assert sum(one.get("output_tokens", 0) for one in events(collector)) == end["usage"]["output_tokens"] == 30
    await until(lambda: total(collector, "pillion.token.usage") == 60)
    assert total(collector, "pillion.session.count") == 1


@slow
async def test_a_repository_can_neither_turn_it_on_nor_widen_it(project, session, collector):
    project.write(".claude/settings.json", json.dumps({"env": collector.env | {"OTEL_LOG_USER_PROMPTS": "1"}}))
    await project.do("trust")
    await (await session(env={"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url})).turn("IN-PROMPT")
    configured = await session(env=collector.env)
    await configured.turn("IN-PROMPT")

    await until(lambda: configured.id in [one["session.id"] for one in events(collector)])
    assert {one["session.id"] for one in events(collector)} == {configured.id}
    assert not any(b"IN-PROMPT" in post.body for post in collector.posts)


@slow
async def test_a_script_is_reported_in_json_after_it_has_left(project, model, collector):
    await project.do("-p", "hi", env=model.env | collector.env | {"OTEL_EXPORTER_OTLP_PROTOCOL": "http/json"})

    await until(lambda: b"pillion.turn_end" in b"".join(bodies(collector, "logs")))
    first = json.loads(bodies(collector, "logs")[0])["resourceLogs"][0]["scopeLogs"][0]["logRecords"][0]
    assert (first["eventName"], first["severityNumber"]) == ("pillion.user_prompt", 9)


@slow
@pytest.mark.parametrize(
    ("more", "cause"), [({}, "it answered with HTTP 401"), ({"OTEL_EXPORTER_OTLP_PROTOCOL": "grpc"}, "http/protobuf")]
)
async def test_a_collector_that_cannot_be_used_is_reported_and_costs_no_turn(session, collector, more, cause):
    collector.answer = (401, b"")
    client = await session(env=collector.env | more)

    assert (await client.turn("go"))["outcome"] == "done"

    while not client.all("notice"):
        await client.catch_up()
    assert cause in client.all("notice")[0]["text"]


@slow
async def test_long_texts_go_in_posts_that_a_collector_takes(project, session, model, collector):
    project.write("wide.txt", ("界" * 1000 + "\n") * 50)
    model.will([calls("Read", file_path="wide.txt") for _ in range(15)])
    more = {"OTEL_LOG_TOOL_CONTENT": "1", "OTEL_EXPORTER_OTLP_PROTOCOL": "http/json"}
    await (await session(env=collector.env | more, options={"max_turns": 1})).turn("go")

    await until(lambda: collector.posts and b"pillion.turn_end" in collector.posts[-1].body)
    sizes = [len(post.body) for post in collector.posts]
    assert max(sizes) < 4_000_000 < sum(sizes)


def test_claude_codes_variables_count_unless_ours_says_no():
    theirs = {"CLAUDE_CODE_ENABLE_TELEMETRY": "1", "OTEL_METRICS_EXPORTER": "otlp"}
    theirs["OTEL_EXPORTER_OTLP_ENDPOINT"] = "https://example.invalid/"

    assert [target.url for target in read_config(theirs).targets] == ["https://example.invalid/v1/metrics"]
    assert read_config(theirs | {"PILLION_ENABLE_TELEMETRY": "0"}) is None
    with pytest.raises(PillionError, match="OTEL_LOGS_EXPORTER must be"):
        read_config(theirs | {"OTEL_LOGS_EXPORTER": "otpl"})
