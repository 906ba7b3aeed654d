import asyncio
import copy
import json
import socket
import subprocess
import sys
import time

import pytest

from pillion.agent.model.assembly import Assembly
from pillion.agent.model.client import DEFAULT_MODEL, ModelClient, resolve_model
from pillion.agent.model.endpoint import find_endpoint
from pillion.agent.model.failures import MAX_WAIT, Failure, TooLong
from pillion.agent.model.prices import estimate_cost
from pillion.agent.model.reply import CallReady, Request, Retrying, TextDelta, Usage
from pillion.errors import PillionError
from tests.kit.model import KEY, Model, calls, cut, fails, held, says, stops, thinks
from tests.kit.waiting import until

TOOLS = [{"name": "Read", "description": "Reads.", "input_schema": {"type": "object"}}]


class Chat:
    def __init__(self, client, env):
        self.client, self.env = client, dict(env)
        self.system, self.messages, self.progress = "Be brief.", [], []

    async def send(self, *content, model=DEFAULT_MODEL, fallback=None):
        self.messages.append({"role": "user", "content": list(content or [says("hi")])})
        request = Request(model, self.system, TOOLS, self.messages, fallback)
        before = copy.deepcopy(request)
        reply = await self.client.reply(request, self.env, self.progress.append)
        assert request == before
        self.messages.append({"role": "assistant", "content": reply.content})
        return reply

    async def refusal(self, **options):
        with pytest.raises(PillionError) as caught:
            await self.send(**options)
        return str(caught.value)

    def saw(self, kind):
        return [event for event in self.progress if isinstance(event, kind)]


def result_of(call):
    return {"type": "tool_result", "tool_use_id": call["id"], "content": "done"}


@pytest.fixture
def model():
    model = Model()
    yield model
    model.close()


@pytest.fixture
async def chat(model):
    client = ModelClient()
    yield Chat(client, model.env)
    await client.close()


def test_the_sdk_is_not_imported_until_it_is_needed(tmp_path):
    code = "import sys, pillion.agent.model.client as m; m.ModelClient()"
    code += "; assert not {'anthropic', 'keyring'} & {*sys.modules}"
    subprocess.run([sys.executable, "-c", code], env={"HOME": str(tmp_path)}, check=True)


def test_aliases_resolve_and_other_names_pass():
    assert [resolve_model(name) for name in ("Sonnet", "qwen3:8b")] == [DEFAULT_MODEL, "qwen3:8b"]


async def test_a_reply_streams_and_its_thinking_goes_back_unchanged(chat, model):
    call = calls("Read", file_path="café.py")
    model.will([thinks("hm"), thinks(""), thinks(None), says("Looking."), says(" \n"), call], says("Done."))

    reply = await chat.send()
    await chat.send(result_of(call))

    assert [block["type"] for block in reply.content] == [
        "thinking",
        "thinking",
        "redacted_thinking",
        "text",
        "tool_use",
    ]
    assert (reply.stop_reason, reply.content[-1], reply.usage) == ("tool_use", call, Usage(10, 10))
    assert reply.cost_usd == pytest.approx(0.00012)
    assert chat.progress[0] == TextDelta("Looking.")
    assert model.requests[1]["messages"][1]["content"] == reply.content
    assert "thinking" not in model.requests[0]


async def test_breakpoints_move_with_the_conversation_and_can_be_turned_off(chat, model):
    for _ in range(4):
        await chat.send()
    chat.env["DISABLE_PROMPT_CACHING"] = "1"
    await chat.send()

    request = model.requests[3]
    assert [at for at, message in enumerate(request["messages"]) if "cache_control" in message["content"][-1]] == [4, 6]
    assert "cache_control" in request["tools"][-1]
    assert "cache_control" in request["system"][-1]
    assert "cache_control" not in model.bodies[4]


async def test_text_that_is_not_unicode_is_sent_all_the_same(chat, model):
    await chat.send(says("caf\udce9"))
    assert "caf?" in model.transcript


async def test_a_call_is_ready_once_the_next_block_begins(chat, model):
    first, second = calls("Read", file_path="a"), calls("Read")
    model.will(stream := held([first, second], after=1))

    reply = asyncio.ensure_future(chat.send())
    await until(lambda: chat.progress)
    stream.release()

    assert (await reply).content == [first, second]
    assert chat.progress == [CallReady(first)]


@pytest.mark.parametrize(("how", "status"), [({}, None), ({"abruptly": True}, None), ({"error": 529}, 529)])
async def test_a_cut_stream_is_retried_and_its_partial_call_never_shows(chat, model, how, status):
    model.will(cut([says("Let me"), calls("Read", file_path="a")], **how), says("Again."))

    assert (await chat.send()).content == [says("Again.")]
    assert [retry.status for retry in chat.saw(Retrying)] == [status]
    assert not chat.saw(CallReady)


async def test_a_call_cut_by_max_tokens_is_dropped(chat, model):
    model.will(stops("max_tokens", [says("Writing."), calls("Read", file_path="a")]))

    reply = await chat.send()

    assert (reply.stop_reason, reply.content) == ("max_tokens", [says("Writing.")])


def test_interleaved_calls_are_not_ready_early_and_broken_ones_never():
    assembly = Assembly()
    events = [
        {"type": "content_block_start", "index": 0, "content_block": calls("Read")},
        {"type": "content_block_start", "index": 1, "content_block": calls("Read")},
        {"type": "some_new_event"},
        {"type": "content_block_delta", "index": 0, "delta": {"type": "input_json_delta", "partial_json": '{"a": 1'}},
        {"type": "message_delta", "delta": {"stop_reason": "tool_use"}},
    ]
    assert not any(assembly.take(event) for event in events)
    with pytest.raises(Failure, match="not a JSON object"):
        assembly.content()


async def test_retry_after_is_honoured(chat, model):
    model.will(fails(429, retry_after=0.05), fails(500, retry_after="Wed, 21 Oct 2015 07:28:00 GMT"))

    await chat.send()

    told, stale = chat.saw(Retrying)
    assert (told.attempt, told.status, told.delay, stale.attempt, stale.status) == (1, 429, 0.05, 2, 500)
    assert 0.75 <= stale.delay <= 1
    assert model.arrivals[1] - model.arrivals[0] >= 0.05


async def test_the_server_decides_what_is_retried_and_when(chat, model):
    model.will(
        fails(403, retry_after=60, headers={"x-should-retry": "true", "retry-after-ms": "5"}),
        fails(429, headers={"x-should-retry": "false", "request-id": "req_7"}),
    )

    assert "(req_7) failed with status 429 after 2 attempts" in await chat.refusal()
    assert [retry.delay for retry in chat.saw(Retrying)] == [0.005]


@pytest.mark.parametrize(
    ("cause", "fewer"),
    [
        ("max_tokens: 32000 > 8192, which is the maximum allowed number of output tokens", 8192),
        ("input length and `max_tokens` exceed context limit: 180000 + 32000 > 200000", 20_000),
    ],
)
async def test_a_reply_is_given_the_room_that_there_is(chat, model, cause, fewer):
    model.will(fails(400, message=cause))
    await chat.send()
    assert [request["max_tokens"] for request in model.requests] == [32_000, fewer]


async def test_no_room_for_a_reply_calls_for_compaction(chat, model):
    model.will(fails(400, message="input length and `max_tokens` exceed context limit: 199900 + 32000 > 200000"))
    with pytest.raises(TooLong):
        await chat.send()


async def test_media_that_the_api_refuses_is_left_out_from_then_on(chat, model):
    def picture(data):
        return {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}}

    model.will(call := calls("Read"), fails(400, message="Could not process image"))
    await chat.send(picture("GOOD"))
    await chat.send(result_of(call) | {"content": [says("a.png"), picture("TORN")]})
    await chat.send()

    assert len(model.requests) == 4
    assert [word in model.transcript for word in ("GOOD", "TORN", "The API refused this image")] == [True, False, True]


async def test_web_searches_are_in_the_cost(chat, model):
    model.usage |= {"server_tool_use": {"web_search_requests": 3}}
    assert (await chat.send()).cost_usd == pytest.approx(0.03012)


def test_a_reply_is_put_together_as_the_sdk_does_it():
    assembly = Assembly()
    assembly.take({"type": "content_block_start", "index": 0, "content_block": thinks("") | {"signature": "early"}})
    assembly.take(
        {"type": "content_block_delta", "index": 0, "delta": {"type": "signature_delta", "signature": "late"}}
    )
    assembly.take({"type": "message_delta", "delta": {"stop_reason": "refusal", "stop_details": {"category": "bio"}}})
    assert (assembly.content()[0]["signature"], assembly.explanation) == ("late", "bio")

    assembly.take({"type": "message_delta", "delta": {"stop_reason": "schema_enforcement_failed"}})
    with pytest.raises(Failure, match="did not fit"):
        assembly.content()


async def test_a_long_wait_is_capped_and_can_be_interrupted(chat, model):
    model.will(fails(429, retry_after=86400))

    reply = asyncio.ensure_future(chat.send())
    await until(lambda: chat.progress)
    reply.cancel()

    assert chat.progress[0].delay == MAX_WAIT
    with pytest.raises(asyncio.CancelledError):
        await reply


async def test_repeated_overload_moves_to_the_fallback(chat, model):
    model.will(*[fails(529, retry_after=0)] * 3)

    reply = await chat.send(model="opus", fallback="haiku")

    assert [request["model"] for request in model.requests] == [resolve_model("opus")] * 3 + [resolve_model("haiku")]
    assert reply.model == chat.saw(Retrying)[-1].model == resolve_model("haiku")


async def test_retries_run_out(chat, model):
    model.will(*[fails(529, retry_after=0)] * 9)
    assert "after 7 attempts: Overloaded.\nTry again later" in await chat.refusal()


@pytest.mark.parametrize(
    ("status", "advice"),
    [
        (307, "Redirects"),
        (400, "/rewind"),
        (401, "ANTHROPIC_API_KEY"),
        (402, "billing"),
        (404, DEFAULT_MODEL),
        (413, "/clear"),
    ],
)
async def test_a_client_error_is_final_and_never_quotes_the_key(chat, model, status, advice):
    model.will(fails(status, message=f"no good: {KEY}"))

    message = await chat.refusal()

    assert "no good: [hidden]" in message
    assert advice in message
    assert len(model.requests) == 1


async def test_a_server_that_is_down_is_named(chat):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        host = f"127.0.0.1:{deaf.getsockname()[1]}"
        chat.env |= {"ANTHROPIC_BASE_URL": f"http://me:hunter22@{host}", "PILLION_MAX_RETRIES": "0"}
        message = await chat.refusal()

    assert f"the request to {host} failed" in message
    assert "hunter22" not in message


async def test_a_session_outlives_a_changed_system_prompt(chat, model):
    model.will([thinks("old"), says("One.")], [thinks("new"), says("Two.")])
    await chat.send()
    chat.system = "Be thorough."

    await chat.send()
    await chat.send()

    assert "bound to a different conversation" in model.violations.pop()
    assert '"old"' not in model.transcript
    assert '"new"' in model.transcript


@pytest.mark.parametrize("after", [0, 1])
async def test_cancelling_closes_the_stream(chat, model, after):
    model.will(stream := held([says("One."), says("Two.")], after=after))
    reply = asyncio.ensure_future(chat.send())
    await until(lambda: stream.holding)

    reply.cancel()

    await until(lambda: stream.abandoned)
    assert (await chat.send()).stop_reason == "end_turn"


async def test_limits_are_learnt_after_the_first_request_and_connections_are_reused(chat, model):
    model.window, model.max_tokens = 500_000, 50_000
    await chat.send()
    opened, waits = len(model.connections), []

    for _ in range(10):
        start = time.perf_counter()
        reply = await chat.send()
        waits.append(model.arrivals[-1] - start)

    print(f"warm call: {sorted(waits)[5] * 1000:.1f} ms")
    assert [request["max_tokens"] for request in (model.requests[0], model.requests[-1])] == [32_000, 50_000]
    assert reply.context_window == 500_000
    assert len(model.connections) <= max(opened, 2)
    assert min(waits) < 0.05


async def test_a_gateway_that_cannot_describe_its_model_gets_cautious_limits(chat, model):
    model.describes_models = False

    reply = await chat.send(model="qwen3:8b")

    assert (model.requests[0]["max_tokens"], reply.context_window, reply.cost_usd) == (8192, None, None)


async def test_only_the_sessions_environment_counts(chat, model, monkeypatch):
    other = Model()
    for name in ("ANTHROPIC_BASE_URL", "HTTP_PROXY", "ALL_PROXY"):
        monkeypatch.setenv(name, other.url)
    monkeypatch.setenv("ANTHROPIC_API_KEY", "the-daemons-key")
    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", "X-Team: the-daemons-team")

    await chat.send()
    chat.env |= {"ANTHROPIC_AUTH_TOKEN": "made-up-token", "ANTHROPIC_CUSTOM_HEADERS": "X-Mine: yes"}
    await chat.send()
    chat.env = {"ANTHROPIC_BASE_URL": model.url}
    message = await chat.refusal()
    other.close()

    assert [(headers["authorization"], headers["x-api-key"], headers.get("x-mine")) for headers in model.headers] == [
        (f"Bearer {KEY}", KEY, None),
        ("Bearer made-up-token", KEY, "yes"),
    ]
    assert "the-daemons" not in json.dumps(model.headers)
    assert not other.connections
    assert "Run `pillion login`, or set ANTHROPIC_API_KEY" in message


async def test_the_sessions_proxy_is_used_unless_the_host_is_exempt(chat, model):
    proxy = Model()
    chat.env["http_proxy"] = proxy.url
    await chat.send()
    chat.env["NO_PROXY"] = "example.com, 127.0.0.1"
    await chat.send()
    proxy.close()

    assert [len(server.requests[0]["messages"]) for server in (proxy, model)] == [1, 3]


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("ANTHROPIC_API_KEY", "made\nup"),
        ("ANTHROPIC_BASE_URL", "127.0.0.1:1"),
        ("ANTHROPIC_BASE_URL", "http://127.0.0.1:port"),
        ("ANTHROPIC_CUSTOM_HEADERS", "no colon"),
        ("HTTP_PROXY", "http://"),
    ],
)
def test_a_bad_variable_is_named(model, name, value):
    with pytest.raises(PillionError, match=name):
        find_endpoint(model.env | {name: value}, None)


@pytest.mark.parametrize(
    ("name", "dollars"),
    [("claude-opus-5-6", 29.2), ("us.anthropic.claude-opus-4-20250514-v1:0", 110.25), ("claude-new-1", None)],
)
def test_cost_is_estimated_by_family(name, dollars):
    assert estimate_cost(name, Usage(*[1_000_000] * 4)) == pytest.approx(dollars)


async def test_on_a_given_socket_the_scripted_api_is_lenient_and_answers_side_requests_itself(chat):
    model = Model(socket.create_server(("127.0.0.1", 0)))
    model.will(says("Scripted."))
    chat.env = model.env

    aside = Request(DEFAULT_MODEL, "", [], [{"role": "user", "content": "A title, please."}])
    replies = [await chat.client.reply(aside, model.env, print), await chat.send(says(" "))]
    model.close()

    assert [reply.content for reply in replies] == [[says("ok")], [says("Scripted.")]]
    assert (len(model.requests), len(model.bodies)) == (1, 2)
