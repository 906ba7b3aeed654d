"""One run of one hook: a command that reads the event on stdin, or an address that it is posted to."""

import asyncio
import re
from collections.abc import Mapping
from dataclasses import dataclass

from pillion import home, limits
from pillion.agent.network import client_for
from pillion.config.entries import neutral_folder
from pillion.config.hooks import Hook
from pillion.errors import PillionError
from pillion.process import ChildProcess, PipedProcess, find_program
from pillion.tasks import Tasks, wait_for_event

_TIMEOUTS = {"UserPromptSubmit": 30, "SessionEnd": 1.5}
_USUAL_TIMEOUT = 600
_MAX_OUTPUT_LENGTH = limits.FILE_BYTES  # `updatedInput` can hold a whole file.
_TOO_MUCH_OUTPUT = f"it gave more than {_MAX_OUTPUT_LENGTH // limits.MB} MB of output"
_DRAIN_SECONDS = 0.2  # How long to wait for output after a command exits. Its children may keep the pipes open.
_SURVIVOR_POLL_SECONDS = 1.0
_VARIABLE = re.compile(r"\$\{(\w+)\}|\$(\w+)")

# Work that the end of a session must not cut short, such as what a hook started with `&`. It ends with the daemon.
outliving = Tasks()


@dataclass(frozen=True, slots=True)
class Outcome:
    """The exit status and output of one hook. A successful HTTP request has status 0, and its body as `out`."""

    status: int = 0
    out: str = ""
    err: str = ""
    failure: str = ""  # Why it gave no answer at all.


async def run(hook: Hook, event: bytes, environment: Mapping[str, str]) -> Outcome:
    """Run a hook with the JSON `event` as its input. A failure or a timeout is returned, and not raised."""
    seconds = hook.timeout or _TIMEOUTS.get(hook.event, _USUAL_TIMEOUT)
    try:
        async with asyncio.timeout(seconds):
            if hook.url:
                return await _post(hook, event, environment)
            return await _execute(hook, event, environment)
    except TimeoutError:
        return Outcome(failure=f"it was stopped after {seconds:g} s")
    except (PillionError, OSError) as error:
        return Outcome(failure=str(error).rstrip("."))


async def _execute(hook: Hook, event: bytes, environment: Mapping[str, str]) -> Outcome:
    # Hooks are written where `sh` is bash. Under dash their syntax errors would exit with 2, and so block.
    shell = find_program("bash", environment) or "/bin/sh"
    words = [shell, "-c", hook.command] if hook.args is None else hook.words
    folder = neutral_folder() if hook.is_kept_out else hook.folder
    if folder == neutral_folder():
        home.make_private(str(folder))
    program = await PipedProcess.start(words, folder, {**environment, "CLAUDE_PROJECT_DIR": str(hook.folder)})
    child = program.child
    out = bytearray()
    reading = outliving.start(_collect(child, out))
    try:
        program.stdin.write(event)
        program.stdin.close()
        status = await child.exit_status()
        await wait_for_event(program.stderr.ended, _DRAIN_SECONDS)
        await asyncio.wait([reading], timeout=_DRAIN_SECONDS)
        has_survivors = await asyncio.to_thread(child.has_survivors)
    except BaseException:
        child.end()
        raise
    if has_survivors:
        outliving.start(_end_after_survivors(child))
    else:
        child.end()
    if len(out) > _MAX_OUTPUT_LENGTH:
        raise PillionError(_TOO_MUCH_OUTPUT)
    return Outcome(status, out.decode("utf-8-sig", "replace"), program.stderr.text)


async def _collect(child: ChildProcess, out: bytearray) -> None:
    while data := await child.output.read(1 << 18):
        out += data
        if len(out) > _MAX_OUTPUT_LENGTH:
            child.end()


async def _end_after_survivors(child: ChildProcess) -> None:
    """Let the processes that a hook left in the background finish. Cancelling this ends them."""
    try:
        while await asyncio.to_thread(child.has_survivors):
            await asyncio.sleep(_SURVIVOR_POLL_SECONDS)
    finally:
        child.end()


async def _post(hook: Hook, event: bytes, environment: Mapping[str, str]) -> Outcome:
    def expand(match: re.Match[str]) -> str:
        """A header gets only the variables that the hook lists as allowed."""
        name = match[1] or match[2]
        return environment.get(name, "") if name in hook.variables else ""

    headers = {"content-type": "application/json"}
    for name, template in hook.headers:
        headers[name.lower()] = _VARIABLE.sub(expand, template)
    client = await asyncio.to_thread(client_for, hook.url, environment, headers)
    import httpx2

    out = bytearray()
    try:
        async with client, client.stream("POST", hook.url, content=event) as response:
            if not response.is_success:
                raise PillionError(f"the server answered with HTTP {response.status_code}")
            async for data in response.aiter_bytes():
                out += data
                if len(out) > _MAX_OUTPUT_LENGTH:
                    raise PillionError(_TOO_MUCH_OUTPUT)
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        # Only these messages are sure not to quote a header.
        cause = str(error) if isinstance(error, httpx2.NetworkError) else ""
        raise PillionError(f"the request failed: {cause or type(error).__name__}") from None
    return Outcome(0, out.decode("utf-8-sig", "replace"))
