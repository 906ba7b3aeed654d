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
    if not (program := shutil.which("hx") or shutil.which("helix")):
        raise PillionError(
            "`hx` is not on PATH, and only it knows which language servers to keep. Install Helix first."
        )
    if not (found := _built_in(Path(program)) or _asked(program)):
        raise PillionError(f"`{program} --health` lists no languages. Check that it is Helix, version 25.07 or later.")
    return found


def _built_in(program: Path) -> Defaults:
    """The languages.toml inside the program. Unlike `--health`, it says which features a server is used for."""
    try:
        data = program.read_bytes()
        start = data.index(b"# Language support configuration.")
        end = data.index(b"\n[[grammar]]", data.rindex(b"\n[[language]]\n", start))
        languages = tomllib.loads(data[start:end].decode())["language"]
        return {language["name"]: language.get("language-servers", []) for language in languages}
    except (OSError, ValueError, KeyError):
        return {}  # Nix and Snap, for two, put a wrapper on PATH.


def _asked(program: str) -> Defaults:
    with tempfile.TemporaryDirectory(prefix="pillion-") as empty, ThreadPoolExecutor(4) as pool:
        # With the user's config, Helix would report what an earlier setup wrote.
        env = os.environ | {"XDG_CONFIG_HOME": empty, "XDG_CACHE_HOME": empty}

        def health(topic: str) -> str:
            command = [program, "--health", topic]
            try:
                done = subprocess.run(
                    command, env=env, cwd=empty, input="", capture_output=True, errors="replace", timeout=_TIMEOUT
                )
            except subprocess.TimeoutExpired:
                raise PillionError(f"`{' '.join(command)}` did not answer in {_TIMEOUT} seconds.") from None
            return _COLOUR.sub("", done.stdout)

        # The table cuts long names short, but a misspelt one gets all that share its first letter.
        letters = sorted(set(re.findall(r"^[a-z0-9]", health("languages"), re.MULTILINE)))
        hints = "".join(pool.map(health, [f"{letter}?" for letter in letters]))
        names = [name for found in re.findall(r"one of these: (.*) \?", hints) for name in found.split(", ")]
        return {name: _servers(report) for name, report in zip(names, pool.map(health, names), strict=True)}


def _servers(report: str) -> list[object]:
    return re.findall(r"^  [✓✘] ([^:\n]+):", report.partition("Configured debug adapter")[0], re.MULTILINE)
