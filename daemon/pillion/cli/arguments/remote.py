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
    site = remote.add_argument_group("where", "These are remembered. Giving any of them replaces all but the port.")
    site.add_argument("--port", type=int, metavar="N", help="7455 if it is free; 0 picks one")
    site.add_argument("--public-url", metavar="URL", help="the https address of a proxy in front of it")
    site.add_argument("--listen", metavar="ADDRESS", help="an address beyond loopback, or 0.0.0.0; always with TLS")
    site.add_argument("--cert", metavar="FILE", help="your own PEM certificate")
    site.add_argument("--key", metavar="FILE", help="its key, unless that is in the same file")

    devices = command(commands, "devices", "commands.remote:devices", "list paired devices", json=True)
    subcommands = devices.add_subparsers(title="commands", metavar="COMMAND")
    command(subcommands, "list", "commands.remote:devices", "list paired devices", json=True)
    revoke = command(subcommands, "revoke", "commands.remote:revoke", "unpair a device, and cut its connections")
    selection = revoke.add_mutually_exclusive_group(required=True)
    selection.add_argument("device", nargs="?", metavar="DEVICE", help="its id or name")
    selection.add_argument("--all", action="store_true", help="every device, and every code that is not used yet")

    command(commands, "daemon", "commands.lifecycle:daemon", "run until the daemon ends, for a service manager")
