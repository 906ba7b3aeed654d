"""`pillion remote` and `pillion devices`."""

import contextlib
import getpass
import os
import socket
import sys
from argparse import Namespace

from pillion.client.connection import DaemonConnection, refuse_under_agent
from pillion.errors import PillionError
from pillion.output import clock, has_colour, say, say_json
from pillion.text.display import count

_MAX_CODE_SECONDS = 3600
_HALVES = {(0, 0): " ", (1, 0): "▀", (0, 1): "▄", (1, 1): "█"}


def _site(args: Namespace) -> dict[str, object] | None:
    if args.key and not args.cert:
        raise PillionError("--key goes with --cert.")
    files = [file and os.path.abspath(file) for file in (args.cert, args.key)]
    names = ("address", "port", "public_url", "certificate", "key")
    given = zip(names, (args.listen, args.port, args.public_url, *files), strict=True)
    return {name: value for name, value in given if value is not None} or None


def remote(args: Namespace) -> None:
    refuse_under_agent("remote access")
    if args.off:
        was_on = DaemonConnection().call("remote/off")
        say("The page is no longer served." if was_on else "Remote access was not on.")
        if was_on:
            say("Devices stay paired. To serve them beyond loopback again, repeat --listen, --public-url or --cert.")
        return
    if args.valid_for > _MAX_CODE_SECONDS:
        raise PillionError(f"--valid-for can be {_MAX_CODE_SECONDS} seconds at most.")
    offer = DaemonConnection().call(
        "remote/invite", site=_site(args), name=args.name, view_only=args.view_only, seconds=args.valid_for
    )
    if args.json:
        say_json(offer)
        return
    _draw(offer["link"])
    minutes, seconds = divmod(offer["seconds"], 60)
    time = count(offer["seconds"], "second") if seconds else count(minutes, "minute")
    say("Scan that, or open  ", ("bold", offer["link"]))
    say("Or enter the code   ", ("bold", offer["code"]), f"  at {offer['url']}")
    say(f"It pairs one {'view-only ' * args.view_only}device, within {time}. `pillion devices` lists and revokes them.")
    if offer["fingerprint"]:
        say()
        say("If the browser warns about the certificate, go on only if its SHA-256 fingerprint is")
        say(("bold", offer["fingerprint"]))
    if offer["is_private"]:
        port, me = offer["port"], socket.gethostname()
        with contextlib.suppress(KeyError, OSError):  # In a container, a user may have no name.
            me = f"{getpass.getuser()}@{me}"
        say()
        say("Only this machine can reach that address. From elsewhere, use one of:")
        say(("dim", f"  ssh -L {port}:127.0.0.1:{port} {me}"))
        say(("dim", "  pillion remote --public-url https://NAME   behind a private network's proxy"))
        say(("dim", "  pillion remote --listen 0.0.0.0            on your network, with TLS"))


def _draw(link: str) -> None:
    """Black on white whatever the terminal's colours, which every camera reads. With none, it assumes a dark one."""
    import segno

    is_coloured = has_colour(sys.stdout)
    modules = segno.make(link, error="l", micro=False).matrix_iter(border=3)
    rows = [[int(bool(dark) == is_coloured) for dark in row] for row in modules]
    for upper, lower in zip(rows[::2], [*rows[1::2], rows[0]], strict=False):
        line = "".join(_HALVES[pair] for pair in zip(upper, lower, strict=True))
        print(f"\x1b[38;5;16;48;5;231m{line}\x1b[0m" if is_coloured else line)


def devices(args: Namespace) -> None:
    paired = DaemonConnection().call("devices/list")
    if args.json:
        say_json(paired)
        return
    if not paired:
        say("No device is paired. `pillion remote` pairs one.")
    width = max((len(device["name"]) for device in paired), default=0)
    for device in paired:
        say(
            ("bold", f"{device['id']:>3}"),
            f"  {device['name']:{width}}  {'view-only' if device['view_only'] else 'full':9}  ",
            ("green", "connected") if device["connected"] else ("dim", f"last connected {clock(device['seen'])}"),
        )


def revoke(args: Namespace) -> None:
    refuse_under_agent("revoking devices")
    names = DaemonConnection().call("devices/revoke", device=args.device)
    say(f"Revoked {', '.join(names)}." if names else "No device is paired.")
