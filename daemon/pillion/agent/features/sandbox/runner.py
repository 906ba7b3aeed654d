"""One session's sandbox: it lays the disk out afresh for each command, and starts the command in it."""

import asyncio
import shutil
import socket
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from pillion.agent.features.sandbox import bubblewrap, placeholders, seatbelt
from pillion.agent.features.sandbox.layout import Layout, checkouts, lay_out
from pillion.agent.features.sandbox.proxy import Proxy
from pillion.agent.tools.jobs import Launch
from pillion.errors import PillionError
from pillion.policy import hosts
from pillion.policy.calls import Decision
from pillion.policy.sandbox.denied_files import MAX_OUTSIDE
from pillion.policy.sandbox.settings import SandboxSettings
from pillion.process import ChildProcess

_KEYS = ("ANTHROPIC_CUSTOM_HEADERS", "CLAUDE_CODE_OAUTH_TOKEN", "GEMINI_CLI_IDE_AUTH_TOKEN")
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


class Unavailable(PillionError):
    """This machine cannot make a sandbox."""


class SandboxRunner:
    def __init__(
        self, settings: Callable[[], SandboxSettings], tell: Callable[[str], None], warn: Callable[[str], None]
    ) -> None:
        """`tell` is for the model and the user, and `warn` for the user alone."""
        self._settings, self._tell, self._warn = settings, tell, warn
        self._scratch: Path | None = None

    async def start(self, launch: Launch, confinement: SandboxSettings) -> ChildProcess:
        if not (self._scratch and self._scratch.is_dir()):
            self._scratch = Path(tempfile.mkdtemp(prefix="pillion-"))
        with ExitStack() as held:
            placeholders.guard(checkouts(confinement.book), held, self._tell)
            layout = await asyncio.to_thread(lay_out, confinement, self._scratch, launch.environment)
            if not layout.is_whole:
                self._warn(
                    f"The sandbox followed a deny rule's ** through {MAX_OUTSIDE:,} entries outside the working "
                    "directories, and hides no match that lies deeper. Name such folders in a rule of their own."
                )
            try:
                confined = replace(launch, environment=self._environment(launch, confinement))
                child, listener = await _start(confined, layout, confinement)
            except PillionError as error:
                raise Unavailable(str(error)) from None
            proxy = Proxy(
                listener,
                self._settings,
                launch.environment,
                lambda why: self._tell(f"The sandbox blocked a connection: {why}."),
            )
            held.callback(proxy.close)
            child.at_end(held.pop_all().close)
        return child

    def close(self) -> None:
        if self._scratch:
            asyncio.get_running_loop().run_in_executor(None, shutil.rmtree, self._scratch, True)

    def _environment(self, launch: Launch, confinement: SandboxSettings) -> dict[str, str]:
        dropped = {*_KEYS, *confinement.listed("credentials.envVars")}
        kept = {name: value for name, value in launch.environment.items() if name not in dropped}
        # Such a name means the command's own servers, unless the user has allowed the machine's by that name.
        named = [pattern for pattern in confinement.domains(Decision.ALLOW) if "*" not in pattern]
        own = ",".join(name for name in _LOOPBACK if not any(hosts.covers(pattern, name) for pattern in named))
        return kept | {"TMPDIR": str(self._scratch), "NO_PROXY": own, "no_proxy": own}


async def _start(launch: Launch, layout: Layout, confinement: SandboxSettings) -> tuple[ChildProcess, socket.socket]:
    with_unix_sockets = confinement.switch("network.allowAllUnixSockets", False)
    if sys.platform != "darwin":
        return await bubblewrap.start(launch, layout, with_unix_sockets=with_unix_sockets)
    return await seatbelt.start(
        launch,
        layout,
        with_unix_sockets=with_unix_sockets,
        with_loopback=confinement.switch("network.allowLocalBinding", False),
        with_trust_service=confinement.switch("enableWeakerNetworkIsolation", False),
    )
