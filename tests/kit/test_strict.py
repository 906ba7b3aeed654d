"""The scripted API must refuse what the real one does, or every test that leans on it proves nothing."""

import contextlib
import http.client
import json

import pytest

from tests.kit.model import Model, calls, says, thinks
from tests.kit.signatures import signed
from tests.kit.strict import faults

MARK = {"cache_control": {"type": "ephemeral"}}
HOUR = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
CALL = calls("Read")
RESULT = {"type": "tool_result", "tool_use_id": CALL["id"], "content": "done"}
OLD = "claude-haiku-4-5-20251001"


def user(*blocks):
    return {"role": "user", "content": list(blocks or [says("hi")])}


def assistant(*blocks):
    return {"role": "assistant", "content": list(blocks)}


def request(*messages, **fields):
    return {"model": "claude-sonnet-5-6", "max_tokens": 4096, "messages": list(messages or [user()])} | fields


def refusal(body):
    return "\n".join(faults(body, {"anthropic-version": "2026-10-21"}, window=5000, max_tokens=8192))


def thoughtful(model="claude-sonnet-5-6"):
    """Three replies, at 1, 3 and 5, with two thinking blocks each."""
    body = request(model=model, system="Be brief.")
    for _ in range(3):
        body["messages"] += [assistant(*signed(body, [thinks(""), thinks("hm"), says("So.")])), user()]
    return body


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (request(user(), assistant(CALL), user()), "without tool_result"),
        (request(user(), assistant(CALL), user(says("first"), RESULT)), "must come first"),
        (request(user(RESULT)), "unexpected tool_use_id"),
        (request(user(), assistant(CALL), user(RESULT, RESULT)), "single tool_result"),
        (request(user(), *[assistant(CALL), user(RESULT)] * 2), "ids must be unique"),
        (request(tools=[{"name": "a.b"}]), "must match"),
        (request(tools=[{"name": "a" * 65}]), "must match"),
        (request(user(*[says("a") | MARK] * 4), **MARK), "maximum of 4"),
        (request(user(says("a") | MARK, says("b") | HOUR)), "must not come after"),
        (request(user(says("") | MARK)), "cannot be set"),
        (request(user(), assistant(thinks("hm") | MARK), user()), "cannot be set"),
        (request(user(says(" \n"))), "non-whitespace"),
        (request(user(), assistant(CALL), user(RESULT | {"content": [says("")]})), "non-whitespace"),
        (request(user(), assistant(), user()), "non-empty"),
        (request(user(says("\udce9"))), "surrogate"),
        (request(user(), assistant(says("Well,"))), "prefill"),
        (request(thinking={"type": "enabled", "budget_tokens": 2000}), "enabled is not supported"),
        (request(thinking={"type": "disabled"}), "disabled is not supported"),
        (request(model=OLD, thinking={"type": "adaptive"}), "adaptive is not supported"),
        (request(model=OLD, thinking={"type": "enabled", "budget_tokens": 1023}), "budget_tokens"),
        (request(model=OLD, thinking={"type": "enabled", "budget_tokens": 4096}), "budget_tokens"),
        (request(model=OLD, thinking={"type": "enabled", "budget_tokens": 2000}, tool_choice={"type": "any"}), "force"),
        (request(tool_choice={"type": "tool", "name": "Read"}), "force"),
        (request(temperature=0), "temperature"),
        (request(max_tokens=8193), "max_tokens"),
        (request(user(says("word " * 5000))), "prompt is too long"),
        (request(user({"text": "no type"})), "malformed"),
    ],
)
def test_it_refuses(body, reason):
    assert reason in refusal(body)


@pytest.mark.parametrize(
    "body",
    [
        request(user(), user(), assistant(says("So.")), assistant(CALL), user(RESULT), user()),
        request(user(says("a") | HOUR, *[says("b") | MARK] * 3)),
        request(user(), assistant(says("Well,")), model=OLD),
        request(user({"type": "image", "source": {"type": "base64", "data": "A" * 100_000}})),
    ],
)
def test_it_accepts(body):
    assert not refusal(body)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda body, turns: turns[5][1].update(thinking="edited"), "cannot be modified"),
        (lambda body, turns: turns[5].reverse(), "reordered or partly dropped"),
        (lambda body, turns: turns[5].pop(0), "reordered or partly dropped"),
        (lambda body, turns: turns[5].pop(1), "reordered or partly dropped"),
        (lambda body, turns: turns[3].pop(0), "bound to a different conversation"),
        (lambda body, turns: turns[0][0].update(text="edited"), "bound to a different conversation"),
        (lambda body, turns: body.update(system="Be long."), "bound to a different conversation"),
        (lambda body, turns: body.update(tools=[{"name": "Read"}]), "bound to a different conversation"),
    ],
)
def test_thinking_is_bound_to_what_came_before(change, reason):
    body = thoughtful()
    change(body, [message["content"] for message in body["messages"]])
    assert reason in refusal(body)


@pytest.mark.parametrize("omitted", [(), (1,), (5,), (1, 3, 5)])
def test_the_oldest_or_newest_thinking_may_go_and_markers_may_move(omitted):
    body = thoughtful() | {"system": [MARK | says("Be brief.")]}
    for at in omitted:
        del body["messages"][at]["content"][:2]
    assert not refusal(body)


def test_older_models_do_not_bind_thinking():
    assert not refusal(thoughtful(OLD) | {"system": "Be long."})


def test_a_violation_is_a_400_and_fails_the_test_at_close():
    model = Model()
    model.will(lambda body: says(f"You are {body['model']}."))
    answers = []
    with contextlib.closing(http.client.HTTPConnection(model.url.removeprefix("http://"))) as connection:
        for body in (request(user(RESULT)), request()):
            connection.request("POST", "/v1/messages", json.dumps(body))
            response = connection.getresponse()
            answers.append((response.status, response.read().decode()))

    assert [status for status, _ in answers] == [400, 200]
    assert json.loads(answers[0][1])["error"]["type"] == "invalid_request_error"
    assert "You are claude-sonnet-5-6." in answers[1][1]
    with pytest.raises(AssertionError, match="unexpected tool_use_id"):
        model.close()
