"""The language servers that the installed Helix gives each language by default."""

import os
import re
import shutil
import subprocess
import tempfile
import tomllib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from pillion.errors import PillionError

# For each language, its servers: a name, or a table with a name and the features to use.
Defaults = dict[str, list[object]]

_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_TIMEOUT = 60


def defaults() -> Defaults:
    program = shutil.which("hx") or shutil.which("helix")
    if not program:
        raise PillionError(
            "`hx` is not on PATH, and only it knows which language servers to keep. Install Helix first."
        )
    found = _read_from_binary(Path(program)) or _read_from_health(program)
    if not found:
        raise PillionError(f"`{program} --health` lists no languages. Check that it is Helix, version 25.07 or later.")
    return found


def _read_from_binary(program: Path) -> Defaults:
    """Read the languages.toml that is compiled into Helix. Unlike `--health`, it gives each server's features."""
    try:
        data = program.read_bytes()
        start = data.index(b"# Language support configuration.")
        last_language = data.rindex(b"\n[[language]]\n", start)
        end = data.index(b"\n[[grammar]]", last_language)
        languages = tomllib.loads(data[start:end].decode())["language"]
        return {language["name"]: language.get("language-servers", []) for language in languages}
    except (OSError, ValueError, KeyError):
        return {}  # Some packages, such as Nix's and Snap's, put a wrapper on PATH in place of the binary.


def _read_from_health(program: str) -> Defaults:
    """Ask `hx --health` about each language."""
    with tempfile.TemporaryDirectory(prefix="pillion-") as empty_folder, ThreadPoolExecutor(4) as pool:
        # With the user's configuration, Helix would report what an earlier setup wrote.
        environment = os.environ | {"XDG_CONFIG_HOME": empty_folder, "XDG_CACHE_HOME": empty_folder}

        def health(topic: str) -> str:
            command = [program, "--health", topic]
            try:
                result = subprocess.run(
                    command,
                    env=environment,
                    cwd=empty_folder,
                    input="",
                    capture_output=True,
                    errors="replace",
                    timeout=_TIMEOUT,
                )
            except subprocess.TimeoutExpired:
                raise PillionError(f"`{' '.join(command)}` did not answer in {_TIMEOUT} seconds.") from None
            return _COLOUR.sub("", result.stdout)

        # Helix's table of languages cuts long names short. For a misspelt language, though, it suggests the full
        # name of every language that has the same first letter.
        letters = sorted(set(re.findall(r"^[a-z0-9]", health("languages"), re.MULTILINE)))
        suggestions = "".join(pool.map(health, [f"{letter}?" for letter in letters]))
        names = [name for listed in re.findall(r"one of these: (.*) \?", suggestions) for name in listed.split(", ")]
        reports = pool.map(health, names)
        return {name: _servers_in(report) for name, report in zip(names, reports, strict=True)}


def _servers_in(report: str) -> list[object]:
    about_servers, _, _ = report.partition("Configured debug adapter")
    return re.findall(r"^  [✓✘] ([^:\n]+):", about_servers, re.MULTILINE)
