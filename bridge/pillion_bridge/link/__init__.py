"""The bridge, carried to agents in a container or on another machine.

The two ends exchange frames, one JSON object to a line. The far end only listens and passes bytes on. All that an
agent says is read here, by the same code that serves agents on this machine.
"""
