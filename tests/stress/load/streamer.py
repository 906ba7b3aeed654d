"""A model that streams each reply a word at a time. It is a program, so that it takes no time from the crowd.

streamer WORDS SECONDS_APART    prints its URL, and ends with its stdin
"""

import sys
import time
from collections import deque

from tests.kit import model as kit


def main(words, pause):
    def slowly(request, stream, usage, whole=kit.events):
        for event in whole(request, stream, usage):
            is_text = event.get("delta", {}).get("type") == "text_delta"
            for _ in range(words if is_text else 1):
                time.sleep(pause * is_text)
                yield event

    def decide(request):
        has_read = "tool_result" in str(request["messages"][-1])
        return kit.says("word ") if has_read else kit.calls("Read", file_path="notes.py")

    kit.events = slowly
    model = kit.Model()
    for record in ("requests", "arrivals", "headers", "bodies"):
        setattr(model, record, deque(maxlen=1))
    model.always(decide)
    print(model.url, flush=True)
    sys.stdin.read()
    model.close()


main(int(sys.argv[1]), float(sys.argv[2]))
