"""A scripted Messages API."""

import itertools
import json
import queue
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

_ids = itertools.count(1)


def says(text):
    return {"type": "text", "text": text}


def calls(tool, **arguments):
    return {"type": "tool_use", "id": f"toolu_{next(_ids):08}", "name": tool, "input": arguments}


def _events(request, block):
    is_call = block["type"] == "tool_use"
    usage = {"input_tokens": 10, "output_tokens": 10}
    message = {"id": f"msg_{next(_ids)}", "type": "message", "role": "assistant", "model": request["model"]}
    yield {"type": "message_start", "message": message | {"content": [], "stop_reason": None, "usage": usage}}
    yield {
        "type": "content_block_start",
        "index": 0,
        "content_block": block | ({"input": {}} if is_call else {"text": ""}),
    }
    if is_call:
        delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
    else:
        delta = {"type": "text_delta", "text": block["text"]}
    yield {"type": "content_block_delta", "index": 0, "delta": delta}
    yield {"type": "content_block_stop", "index": 0}
    yield {"type": "message_delta", "delta": {"stop_reason": "tool_use" if is_call else "end_turn"}, "usage": usage}
    yield {"type": "message_stop"}


class Model:
    def __init__(self, listener):
        self.requests = []  # The conversation's own. Side requests, for titles and such, are in `bodies` alone.
        self.bodies = []
        self._script = queue.SimpleQueue()
        model = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = self.rfile.read(int(self.headers["Content-Length"])).decode()
                model.bodies.append(body)
                if not self.path.partition("?")[0].endswith("/messages"):
                    self.send_error(404)
                    return
                request = json.loads(body)
                events = "".join(
                    f"event: {e['type']}\ndata: {json.dumps(e)}\n\n" for e in _events(request, model._reply(request))
                )
                self.send_response(200)
                self.send_header("Content-Type", "text/event-stream")
                self.end_headers()
                self.wfile.write(events.encode())

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(listener.getsockname(), Handler, bind_and_activate=False)
        self._server.socket.close()
        self._server.socket = listener
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def will(self, *blocks):
        for block in blocks:
            self._script.put(block)

    @property
    def transcript(self):
        return json.dumps(self.requests[-1]["messages"], ensure_ascii=False)

    @property
    def tool_errors(self):
        contents = [message["content"] for message in self.requests[-1]["messages"]]
        return [
            block for content in contents if isinstance(content, list) for block in content if block.get("is_error")
        ]

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def _reply(self, request):
        if not request.get("tools"):
            return says("ok")
        self.requests.append(request)
        return says("The script has ended.") if self._script.empty() else self._script.get()
