"""Files whose text decides what runs or what is allowed. No allow rule approves a change to them."""

import fnmatch
import re
from pathlib import Path

FOLDERS = (
    ".git", ".config/git", ".vscode", ".idea", ".husky", ".cargo", ".devcontainer", ".yarn", ".mvn", ".claude",
    ".pillion",
)  # fmt: skip
NAMES = (
    ".gitconfig", ".gitmodules", ".profile", ".envrc", ".bashrc", ".bash_profile", ".bash_login", ".bash_logout",
    ".bash_aliases", ".zshrc", ".zshenv", ".zprofile", ".zlogin", ".zlogout", ".npmrc", ".yarnrc", ".yarnrc.yml",
    ".pnp.cjs", ".pnp.loader.mjs", ".pnpmfile.cjs", "bunfig.toml", ".bunfig.toml", ".bazelrc", ".bazelversion",
    ".bazeliskrc", ".pre-commit-config.yaml", "lefthook.y*ml", ".lefthook.y*ml", "gradle-wrapper.properties",
    "maven-wrapper.properties", ".devcontainer.json", ".ripgreprc", "pyrightconfig.json", ".mcp.json", ".claude.json",
)  # fmt: skip

_NAME = re.compile("|".join(map(fnmatch.translate, NAMES)))


def is_protected(path: Path) -> bool:
    # An agent's worktree is inside `.claude`, but its files are ordinary project files.
    text = f"{path}/".casefold().replace("/.claude/worktrees/", "/")
    return bool(_NAME.match(path.name.casefold())) or any(f"/{folder}/" in text for folder in FOLDERS)
