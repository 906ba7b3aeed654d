"""Which git commands only look, and which files they could print."""

import os
import subprocess
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pillion.policy.conduct import Conduct, Kind, Touch, read_only_if
from pillion.policy.options import Arguments
from pillion.policy.words import UNKNOWN, Word

_LOOKS = (
    "status log show diff blame grep shortlog describe rev-parse rev-list ls-files ls-tree merge-base show-ref cat-file"
)
_UNSAFE = (
    "--output --ext-diff --textconv --filters --open-files-in-pager -O --show-signature --help --contents "
    "--exclude-from -X --ignore-revs-file --resolve-git-dir --alternate-refs"
)
_LISTS = {
    "branch": "-a -r -v -l --all --remotes --verbose --list --show-current --merged --no-merged --contains --sort",
    "tag": "-l -n --list --sort --contains --points-at",
    "remote": "-v --verbose",
}
_PATCH = (
    "-p -u -U -L -c --patch --unified --cc --dd --word-diff --color-words --patch-with-stat --patch-with-raw "
    "--diff-merges --remerge-diff --binary --check --word-diff-regex"
)
_SUMMARY = "--stat --numstat --shortstat --name-only --name-status --no-patch -s --quiet"
_VALUED = ("-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env")


def subcommand(words: Sequence[Word]) -> Sequence[Word]:
    """git's arguments, from the subcommand on."""
    while words and words[0].text.startswith("-"):
        words = words[2 if words[0].text in _VALUED else 1 :]
    return words


def conduct(words: Sequence[Word]) -> Conduct:
    if not (command := subcommand(words)):
        return read_only_if([word.text for word in words] == ["--version"])
    before = words[: len(words) - len(command)]
    found = _conduct(command[0].text, command[1:])
    if any(word.text not in ("--no-pager", "-P", "--no-optional-locks") for word in before):
        found.kind = Kind.OTHER
    for index in reversed(range(len(before) - 1)):
        if before[index].text == "-C":
            folder = before[index + 1]
            found.touches = [
                (touch, Word(os.path.join(folder.text, word.text), folder.is_known and word.is_known))
                for touch, word in found.touches
            ]
    return found


def _conduct(name: str, rest: Sequence[Word]) -> Conduct:
    given = Arguments.of(rest, "-n -S -G -L -e -f -U" if name == "log" else "")
    if name in _LISTS:
        return read_only_if(given.has_only(_LISTS[name]) and (not given.operands or given.has("--list")))
    if name in ("stash", "worktree"):
        return read_only_if([word.text for word in rest] == ["list"])
    if name not in _LOOKS.split():
        return Conduct()
    names_a_file = (name == "blame" and given.has("-S")) or (name == "grep" and given.has("-f"))
    found = read_only_if(not given.has(_UNSAFE) and not names_a_file and not any("%G" in one.text for one in rest))
    if name not in ("log", "show", "diff", "blame", "grep", "cat-file") and not (
        name == "status" and given.has("-v --verbose")
    ):
        return found
    if name == "diff" and given.has("--no-index"):
        return found.touching(Touch.SEARCH, given.operands)
    named = [*given.operands[name == "grep" :], *given.values("-L --contents")]
    in_revisions = [replace(word, text=word.text.rpartition(":")[2]) for word in named if ":" in word.text]
    found.touching(Touch.READ, [*named, *in_revisions])
    if name == "grep" and given.has("--no-index --untracked"):
        return found.touching(Touch.SEARCH, [UNKNOWN if any(":" in word.text for word in named) else Word(".")])
    if name == "diff" and len(given.operands) == 2:  # Outside a repository, `--no-index` goes without saying.
        found.touching(Touch.SEARCH, given.operands)
    is_summary = name == "diff" and given.has(_SUMMARY) and given.has_only(f"{_SUMMARY} --cached --staged")
    if is_summary or name == "blame" or (name == "log" and not given.has(_PATCH)):
        return found
    texts = [word.text for word in rest]
    paths = rest[texts.index("--") + 1 :] if "--" in texts and name != "show" else ()
    is_narrow = (
        paths and not given.has("--full-diff --follow") and not any(set(one.text) & set(":*?[\\") for one in paths)
    )
    return found.touching(Touch.TRACKED, paths if is_narrow else [Word("")])


def tracked_files(folder: Path) -> list[Path] | None:
    """Every file in the index of the repository around `folder`, or None if git will not say."""
    # A repository's file monitor is a program, and is the only thing that `ls-files` would run.
    command = ["git", "-c", "core.fsmonitor=false", "ls-files", "-z", "--", ":/"]
    environment = {"PATH": os.defpath + ":/usr/local/bin:/opt/homebrew/bin", "HOME": str(Path.home()), "LC_ALL": "C"}
    try:
        done = subprocess.run(
            command, cwd=folder, env=environment, stdin=subprocess.DEVNULL, capture_output=True, timeout=5
        )
    except (OSError, subprocess.TimeoutExpired):
        return None
    if done.returncode:
        return [] if b"not a git repository" in done.stderr else None
    real = os.path.realpath(folder)
    return [Path(os.path.normpath(os.path.join(real, os.fsdecode(name)))) for name in done.stdout.split(b"\0") if name]
