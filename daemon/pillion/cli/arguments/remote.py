"""Commands for other machines and paired devices."""

from pillion.cli.arguments.agent_flags import positive
from pillion.cli.arguments.command import Commands, command


def add(commands: Commands) -> None:
    remote = command(
        commands, "remote", "commands.remote:remote", "serve the page, and pair a device with it", json=True
    )
    remote.add_argument("--view-only", action="store_true", help="the device may watch, but not prompt or answer")
    remote.add_argument("--name", metavar="NAME", help="what to call the device")
    remote.add_argument("--valid-for", type=positive, default=300, metavar="SECONDS", help="the code's life (300)")
    remote.add_argument("--off", action="store_true", help="stop serving the page")
    where = remote.add_argument_group("where", "These are remembered. Giving any of them replaces all but the port.")
    where.add_argument("--port", type=int, metavar="N", help="7455 if it is free; 0 picks one")
    where.add_argument("--public-url", metavar="URL", help="the https address of a proxy in front of it")
    where.add_argument("--listen", metavar="ADDRESS", help="an address beyond loopback, or 0.0.0.0; always with TLS")
    where.add_argument("--cert", metavar="FILE", help="your own PEM certificate")
    where.add_argument("--key", metavar="FILE", help="its key, unless that is in the same file")

    devices = command(commands, "devices", "commands.remote:devices", "list paired devices", json=True)
    under = devices.add_subparsers(title="commands", metavar="COMMAND")
    command(under, "list", "commands.remote:devices", "list paired devices", json=True)
    revoke = command(under, "revoke", "commands.remote:revoke", "unpair a device, and cut its connections")
    which = revoke.add_mutually_exclusive_group(required=True)
    which.add_argument("device", nargs="?", metavar="DEVICE", help="its id or name")
    which.add_argument("--all", action="store_true", help="every device, and every code that is not used yet")

    command(commands, "daemon", "commands.lifecycle:daemon", "run until the daemon ends, for a service manager")
