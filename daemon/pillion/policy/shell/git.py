"""Which git commands only look, and which files they could print."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pillion.git import GitError, run_git
from pillion.policy.paths.identity import real_path
from pillion.policy.shell.effects import CommandEffects, FileAccess, Kind, read_only_if
from pillion.policy.shell.options import Arguments
from pillion.policy.shell.words import UNKNOWN, Word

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
# These print files too, but are not known to be read-only.
_OTHER_PRINTERS = "diff-tree diff-index diff-files format-patch whatchanged range-diff archive fast-export"
_MAX_COMMITS = 1000
_VALUED = ("-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env")


def subcommand(words: Sequence[Word]) -> Sequence[Word]:
    """git's arguments, from the subcommand on."""
    while words and words[0].text.startswith("-"):
        words = words[2 if words[0].text in _VALUED else 1 :]
    return words


def conduct(words: Sequence[Word]) -> CommandEffects:
    if not (command := subcommand(words)):
        return read_only_if([word.text for word in words] == ["--version"])
    before = words[: len(words) - len(command)]
    found = _conduct(command[0].text, command[1:])
    if any(word.text not in ("--no-pager", "-P", "--no-optional-locks") for word in before):
        found.kind = Kind.OTHER
    if found.touches and any(word.text.startswith(("--git-dir", "--work-tree")) for word in before):
        found.touching(FileAccess.READ, [UNKNOWN])
    for index in reversed(range(len(before) - 1)):
        if before[index].text == "-C":
            folder = before[index + 1]
            found.touches = [
                (touch, Word(os.path.join(folder.text, word.text), folder.is_known and word.is_known))
                for touch, word in found.touches
            ]
    return found


def _conduct(name: str, rest: Sequence[Word]) -> CommandEffects:
    given = Arguments.of(rest, "-n -S -G -L -e -f -U" if name == "log" else "")
    if name in _LISTS:
        return read_only_if(given.has_only(_LISTS[name]) and (not given.operands or given.has("--list")))
    if name in _OTHER_PRINTERS.split() or (name in ("stash", "reflog") and given.has(_PATCH)):
        return CommandEffects().touching(FileAccess.COMMITTED, [Word("")])
    if name in ("stash", "worktree"):
        return read_only_if([word.text for word in rest] == ["list"])
    if name not in _LOOKS.split():
        return CommandEffects()
    names_a_file = (name == "blame" and given.has("-S")) or (name == "grep" and given.has("-f"))
    found = read_only_if(not given.has(_UNSAFE) and not names_a_file and not any("%G" in one.text for one in rest))
    if name not in ("log", "show", "diff", "blame", "grep", "cat-file") and not (
        name == "status" and given.has("-v --verbose")
    ):
        return found
    if name == "diff" and given.has("--no-index"):
        return found.touching(FileAccess.SEARCH, given.operands)
    named = [*given.operands[name == "grep" :], *given.values("-L --contents")]
    in_revisions = [replace(word, text=word.text.rpartition(":")[2]) for word in named if ":" in word.text]
    found.touching(FileAccess.READ, [*named, *in_revisions])
    if name == "grep" and given.has("--no-index --untracked"):
        return found.touching(FileAccess.SEARCH, [UNKNOWN if any(":" in word.text for word in named) else Word(".")])
    if name == "diff" and len(given.operands) == 2:  # Outside a repository, `--no-index` goes without saying.
        found.touching(FileAccess.SEARCH, given.operands)
    is_summary = name == "diff" and given.has(_SUMMARY) and given.has_only(f"{_SUMMARY} --cached --staged")
    if is_summary or name == "blame" or (name == "log" and not given.has(_PATCH)):
        return found
    texts = [word.text for word in rest]
    paths = rest[texts.index("--") + 1 :] if "--" in texts and name != "show" else ()
    is_narrow = (
        paths and not given.has("--full-diff --follow") and not any(set(one.text) & set(":*?[\\") for one in paths)
    )
    options = rest[: texts.index("--")] if "--" in texts else rest
    revisions = Arguments.of(options).operands[name == "grep" :]
    reads_commits = name not in ("diff", "grep") or revisions or given.has("--cached --staged")
    places = [replace(path, text=path.text.rstrip("/")) for path in paths] if is_narrow else [Word("")]
    return found.touching(FileAccess.COMMITTED if reads_commits else FileAccess.TRACKED, places)


def tracked_files(folder: Path) -> list[Path] | None:
    """Every file in the index of the repository around `folder`, or None if git will not say."""
    return _files(folder, _ask(folder, "ls-files", "-z", "--", ":/"))


def committed_files(folder: Path) -> list[Path] | None:
    """Every file of HEAD, and those that the latest commits of any branch changed. None if git will not say."""
    if (way_up := _ask(folder, "rev-parse", "--show-cdup")) is None:
        return None
    top = folder / os.fsdecode(way_up.strip())
    changed = _ask(
        top, "-c", "log.showRoot=true", "log", "--all", "--reflog", f"--max-count={_MAX_COMMITS}", "--format=",
        "--name-only", "-z", "--no-renames", "--no-show-signature",
    )  # fmt: skip
    if not changed:
        return _files(top, changed)
    in_head = _ask(top, "ls-tree", "-r", "--name-only", "-z", "HEAD")
    return None if in_head is None else _files(top, changed + in_head)


def _ask(folder: Path, *arguments: str) -> bytes | None:
    """What git prints: nothing outside a repository, and None if it fails."""
    environment = {
        "PATH": os.defpath + ":/usr/local/bin:/opt/homebrew/bin",
        "HOME": str(Path.home()),
        "LC_ALL": "C",
        "GIT_ALLOW_PROTOCOL": "",  # A repository can name a program as the transport that fetches missing objects.
    }
    try:
        return run_git(folder, *arguments, environment=environment, timeout=5)
    except GitError as error:
        return b"" if b"not a git repository" in error.stderr else None


def _files(folder: Path, listing: bytes | None) -> list[Path] | None:
    if listing is None:
        return None
    real = real_path(folder)
    names = dict.fromkeys(listing.split(b"\0"))
    return [Path(os.path.normpath(os.path.join(real, os.fsdecode(name)))) for name in names if name]
