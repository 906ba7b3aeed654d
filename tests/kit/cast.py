"""Scripts for a session and its subagents, whose requests come in no known order."""

import json
import queue
import re
from collections import defaultdict

from tests.kit.model import calls, says


def speaker(request):
    found = re.search(r"You are ([\w-]+), a subagent", json.dumps(request["system"]))
    return found[1] if found else "lead"


def use(tool, **arguments):
    return calls("UseTool", name=tool, input=arguments)


def delegates(prompt="do it", **more):
    return calls("Agent", description="a job", prompt=prompt, **more)


def last_result(request):
    blocks = request["messages"][-1]["content"]
    return next((block["content"] for block in blocks if block["type"] == "tool_result"), None)


class Cast:
    def __init__(self, model):
        self._model = model
        self._scripts = defaultdict(queue.SimpleQueue)
        model.always(self._reply)

    def will(self, name, *replies):
        for reply in replies:
            self._scripts[name].put(reply)

    def requests(self, name):
        return [request for request in self._model.requests if speaker(request) == name]

    def heard(self, name):
        return json.dumps([one["messages"] for one in self.requests(name)[-1:]], ensure_ascii=False)

    def tools(self, name):
        return {tool["name"] for tool in self.requests(name)[-1]["tools"]}

    def _reply(self, request):
        try:
            reply = self._scripts[speaker(request)].get_nowait()
        except queue.Empty:
            return says("Nothing more.")
        return reply(request) if callable(reply) else reply
