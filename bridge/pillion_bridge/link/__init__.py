"""A link carries a workspace's bridge to agents in a container or on another machine that has the same files.

    agent <-- loopback --> remote stub <-- ssh or docker exec --> pillion link <-- Unix socket --> local end

The far end is `remote_stub`. It only listens, writes the files by which agents find it, and passes bytes on. The local
end, `local`, is in the daemon. There `streams` separates the agents' connections, `websocket` or Gemini's HTTP
endpoint reads each, and the same session classes serve it that serve agents on this machine. `path_rewriter` stands in
front of each session and translates paths with `paths`. The far end therefore has no more rights than an agent has.

The ends exchange frames, one JSON object to a line, whose `do` field says what each is:

1. The local end sends `start`, with the folder and a token. The stub publishes its files and answers `ready`, with
   its ports and the digests of a sample of its files. The user is warned if those differ from the files here.
2. The stub sends `open` for each agent that connects. `data` and `close` then go both ways.
3. Before a diff is reviewed, and again before an acceptance is sent, `digest` asks whether the far file still has the
   same text as the file here. The agent writes the whole accepted text, which would overwrite any difference.
4. `pillion link` sends `ping`, and the stub exits if the pings stop. The stub reports a failure with `fault`. The local
   end's `tell`, `warn` and `end` are for the user, so `pillion link` does not pass them on.

If the daemon crashes, `pillion link` connects to a new one, which begins again with `start`. The stub keeps its ports.
"""
