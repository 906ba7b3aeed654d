"""`--ssh HOST`: connections to the daemon on another machine, through the user's own ssh.

    DaemonConnection -> SshWire -> Tunnel == ssh ==> stdio_server -> SocketWire -> daemon

A `tunnel.Tunnel` is one ssh process, which runs `pillion attach --stdio` (`stdio_server`) on the other machine. The
two ends exchange `frames`, so that all of a command's connections share one login. Both ends send heartbeats, and give
up when the other falls silent. `route.SshRoute` then replaces the tunnel with a new one.

This package passes requests and replies on without reading them.
"""
