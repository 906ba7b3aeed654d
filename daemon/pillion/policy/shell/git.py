"""Which git commands are read-only, and which files they could print."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from pillion.git import GitError, run_git
from pillion.policy.paths.identity import real_path
from pillion.policy.shell.effects import CommandEffects, FileAccess, Kind, read_only_if
from pillion.policy.shell.options import Arguments
from pillion.policy.shell.words import UNKNOWN, Word

_READ_ONLY_SUBCOMMANDS = (
    "status log show diff blame grep shortlog describe rev-parse rev-list ls-files ls-tree merge-base show-ref cat-file"
)
# Options that write a file, run a program, or read a file that the analysis would not see.
_UNSAFE_OPTIONS = (
    "--output --ext-diff --textconv --filters --open-files-in-pager -O --show-signature --help --contents "
    "--exclude-from -X --ignore-revs-file --resolve-git-dir --alternate-refs"
)
# Subcommands that only list, as long as they have no options but these.
_LISTING_OPTIONS = {
    "branch": "-a -r -v -l --all --remotes --verbose --list --show-current --merged --no-merged --contains --sort",
    "tag": "-l -n --list --sort --contains --points-at",
    "remote": "-v --verbose",
}
_PATCH_OPTIONS = (
    "-p -u -U -L -c --patch --unified --cc --dd --word-diff --color-words --patch-with-stat --patch-with-raw "
    "--diff-merges --remerge-diff --binary --check --word-diff-regex"
)
_SUMMARY_OPTIONS = "--stat --numstat --shortstat --name-only --name-status --no-patch -s --quiet"
# Read-only subcommands that can print the text of files. So can `status`, with `--verbose`.
_PRINTING_SUBCOMMANDS = ("log", "show", "diff", "blame", "grep", "cat-file")
# These print files too, but are not known to be read-only.
_OTHER_PRINTING_SUBCOMMANDS = "diff-tree diff-index diff-files format-patch whatchanged range-diff archive fast-export"
_WHOLE_REPOSITORY = Word("")
_MAX_COMMITS = 1000
_VALUED_GLOBAL_OPTIONS = ("-C", "-c", "--git-dir", "--work-tree", "--namespace", "--config-env")


def subcommand(words: Sequence[Word]) -> Sequence[Word]:
    """git's arguments, from the subcommand on."""
    while words and words[0].text.startswith("-"):
        option_length = 2 if words[0].text in _VALUED_GLOBAL_OPTIONS else 1
        words = words[option_length:]
    return words


def command_effects(words: Sequence[Word]) -> CommandEffects:
    """What git would do with these arguments."""
    command = subcommand(words)
    if not command:
        return read_only_if([word.text for word in words] == ["--version"])
    global_options = words[: len(words) - len(command)]
    effects = _subcommand_effects(command[0].text, command[1:])
    if any(word.text not in ("--no-pager", "-P", "--no-optional-locks") for word in global_options):
        effects.kind = Kind.OTHER
    if effects.touches and any(word.text.startswith(("--git-dir", "--work-tree")) for word in global_options):
        effects.touching(FileAccess.READ, [UNKNOWN])
    # Each `-C` is relative to the one before it, so the last is applied to the paths first.
    for index in reversed(range(len(global_options) - 1)):
        if global_options[index].text == "-C":
            folder = global_options[index + 1]
            effects.touches = [
                (touch, Word(os.path.join(folder.text, word.text), folder.is_known and word.is_known))
                for touch, word in effects.touches
            ]
    return effects


def _subcommand_effects(name: str, words: Sequence[Word]) -> CommandEffects:
    arguments = Arguments.of(words, "-n -S -G -L -e -f -U" if name == "log" else "")
    if name in _LISTING_OPTIONS:
        lists = not arguments.operands or arguments.has("--list")
        return read_only_if(lists and arguments.has_only(_LISTING_OPTIONS[name]))
    if name in _OTHER_PRINTING_SUBCOMMANDS.split() or (name in ("stash", "reflog") and arguments.has(_PATCH_OPTIONS)):
        return CommandEffects().touching(FileAccess.COMMITTED, [_WHOLE_REPOSITORY])
    if name in ("stash", "worktree"):
        return read_only_if([word.text for word in words] == ["list"])
    if name not in _READ_ONLY_SUBCOMMANDS.split():
        return CommandEffects()

    option_names_a_file = (name == "blame" and arguments.has("-S")) or (name == "grep" and arguments.has("-f"))
    checks_signatures = any("%G" in word.text for word in words)  # That format makes git run gpg.
    effects = read_only_if(not (arguments.has(_UNSAFE_OPTIONS) or option_names_a_file or checks_signatures))
    if name in _PRINTING_SUBCOMMANDS or (name == "status" and arguments.has("-v --verbose")):
        _add_printed_files(effects, name, words, arguments)
    return effects


def _add_printed_files(effects: CommandEffects, name: str, words: Sequence[Word], arguments: Arguments) -> None:
    """Record the files whose text a subcommand could print."""
    if name == "diff" and arguments.has("--no-index"):
        effects.touching(FileAccess.SEARCH, arguments.operands)
        return
    named = [*_without_pattern(name, arguments.operands), *arguments.values("-L --contents")]
    # A word such as `HEAD:.env` names the file after the colon.
    in_revisions = [replace(word, text=word.text.rpartition(":")[2]) for word in named if ":" in word.text]
    effects.touching(FileAccess.READ, [*named, *in_revisions])
    if name == "grep" and arguments.has("--no-index --untracked"):
        effects.touching(FileAccess.SEARCH, [UNKNOWN if in_revisions else Word(".")])
        return
    if name == "diff" and len(arguments.operands) == 2:  # Outside a repository, git implies `--no-index`.
        effects.touching(FileAccess.SEARCH, arguments.operands)
    if not _prints_unnamed_files(name, arguments):
        return

    before_paths = words
    paths: Sequence[Word] = ()
    texts = [word.text for word in words]
    if "--" in texts:
        separator = texts.index("--")
        before_paths = words[:separator]
        if name != "show":  # `show` prints a blob whatever paths follow.
            paths = words[separator + 1 :]
    has_pathspec_magic = any(set(path.text) & set(":*?[\\") for path in paths)
    if paths and not has_pathspec_magic and not arguments.has("--full-diff --follow"):
        places = [replace(path, text=path.text.rstrip("/")) for path in paths]
    else:
        places = [_WHOLE_REPOSITORY]
    revisions = _without_pattern(name, Arguments.of(before_paths).operands)
    reads_commits = name not in ("diff", "grep") or revisions or arguments.has("--cached --staged")
    effects.touching(FileAccess.COMMITTED if reads_commits else FileAccess.TRACKED, places)


def _without_pattern(name: str, operands: list[Word]) -> list[Word]:
    """The operands that may be revisions or files. The first operand of `grep` is its pattern."""
    return operands[1:] if name == "grep" else operands


def _prints_unnamed_files(name: str, arguments: Arguments) -> bool:
    """Whether a subcommand could print the text of files that its arguments do not name."""
    if name == "diff":
        is_summary = arguments.has(_SUMMARY_OPTIONS) and arguments.has_only(f"{_SUMMARY_OPTIONS} --cached --staged")
        return not is_summary
    if name == "log":
        return arguments.has(_PATCH_OPTIONS)
    return name != "blame"


def tracked_files(folder: Path) -> list[Path] | None:
    """Every file in the index of the repository around `folder`, or None if git will not say."""
    return _paths_in_listing(folder, _git_output(folder, "ls-files", "-z", "--", ":/"))


def committed_files(folder: Path) -> list[Path] | None:
    """Every file of HEAD, and those that the latest commits of any branch changed. None if git will not say."""
    path_to_top = _git_output(folder, "rev-parse", "--show-cdup")
    if path_to_top is None:
        return None
    top = folder / os.fsdecode(path_to_top.strip())
    changed = _git_output(
        top, "-c", "log.showRoot=true", "log", "--all", "--reflog", f"--max-count={_MAX_COMMITS}", "--format=",
        "--name-only", "-z", "--no-renames", "--no-show-signature",
    )  # fmt: skip
    if not changed:
        return _paths_in_listing(top, changed)
    in_head = _git_output(top, "ls-tree", "-r", "--name-only", "-z", "HEAD")
    return None if in_head is None else _paths_in_listing(top, changed + in_head)


def _git_output(folder: Path, *arguments: str) -> bytes | None:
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


def _paths_in_listing(folder: Path, listing: bytes | None) -> list[Path] | None:
    if listing is None:
        return None
    real = real_path(folder)
    names = dict.fromkeys(listing.split(b"\0"))
    return [Path(os.path.normpath(os.path.join(real, os.fsdecode(name)))) for name in names if name]
