"""Starts one session's commands in the sandbox."""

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

_SECRET_VARIABLES = ("ANTHROPIC_CUSTOM_HEADERS", "CLAUDE_CODE_OAUTH_TOKEN", "GEMINI_CLI_IDE_AUTH_TOKEN")
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


class Unavailable(PillionError):
    """This machine cannot make a sandbox."""


class SandboxRunner:
    """One session's sandbox. Its commands share a temporary folder, and each gets a fresh layout and its own proxy."""

    def __init__(
        self, settings: Callable[[], SandboxSettings], tell: Callable[[str], None], warn: Callable[[str], None]
    ) -> None:
        """`tell` sends a message to both the model and the user, and `warn` to the user alone."""
        self._settings = settings
        self._report = tell
        self._warn = warn
        self._scratch: Path | None = None

    async def start(self, launch: Launch, settings: SandboxSettings) -> ChildProcess:
        """Start a confined command. Raises `Unavailable` if the sandbox itself cannot start."""
        if not (self._scratch and self._scratch.is_dir()):
            self._scratch = Path(tempfile.mkdtemp(prefix="pillion-"))
        with ExitStack() as cleanup:
            placeholders.guard(checkouts(settings.book), cleanup, self._report)
            layout = await asyncio.to_thread(lay_out, settings, self._scratch, launch.environment)
            if not layout.is_whole:
                self._warn(
                    f"The sandbox followed a deny rule's ** through {MAX_OUTSIDE:,} entries outside the working "
                    "directories, and hides no match that lies deeper. Name such folders in a rule of their own."
                )
            try:
                confined = replace(launch, environment=self._environment(launch, settings))
                child, listener = await _start_on_this_platform(confined, layout, settings)
            except PillionError as error:
                raise Unavailable(str(error)) from None
            proxy = Proxy(
                listener,
                self._settings,
                launch.environment,
                lambda why: self._report(f"The sandbox blocked a connection: {why}."),
            )
            cleanup.callback(proxy.close)
            child.at_end(cleanup.pop_all().close)
        return child

    def close(self) -> None:
        if self._scratch:
            asyncio.get_running_loop().run_in_executor(None, shutil.rmtree, self._scratch, True)

    def _environment(self, launch: Launch, settings: SandboxSettings) -> dict[str, str]:
        dropped = {*_SECRET_VARIABLES, *settings.listed("credentials.envVars")}
        kept = {name: value for name, value in launch.environment.items() if name not in dropped}
        # A loopback name bypasses the proxy, and so reaches the command's own servers. If the user has allowed that
        # exact name, it goes through the proxy to the machine's servers instead.
        exact = [pattern for pattern in settings.domains(Decision.ALLOW) if "*" not in pattern]
        no_proxy = ",".join(name for name in _LOOPBACK if not any(hosts.covers(pattern, name) for pattern in exact))
        return kept | {"TMPDIR": str(self._scratch), "NO_PROXY": no_proxy, "no_proxy": no_proxy}


async def _start_on_this_platform(
    launch: Launch, layout: Layout, settings: SandboxSettings
) -> tuple[ChildProcess, socket.socket]:
    with_unix_sockets = settings.switch("network.allowAllUnixSockets", False)
    if sys.platform != "darwin":
        return await bubblewrap.start(launch, layout, with_unix_sockets=with_unix_sockets)
    return await seatbelt.start(
        launch,
        layout,
        with_unix_sockets=with_unix_sockets,
        with_loopback=settings.switch("network.allowLocalBinding", False),
        with_trust_service=settings.switch("enableWeakerNetworkIsolation", False),
    )
