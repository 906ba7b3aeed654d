"""Commands that run other commands."""

import os
import re
from collections.abc import Iterator, Sequence

from pillion.policy.shell.words import UNKNOWN, Word

# Wrappers that change nothing about what their command may do. Each pattern matches the words between the wrapper and
# its command, with a NUL after each word. With any other flag, the wrapper is not transparent.
_TRANSPARENT = {
    "timeout": r"((--foreground|--preserve-status|-[ks]\0?\w+|--(kill-after|signal)=\w+)\0)*[\d.]+[smhd]?\0",
    "time": r"(-p\0)?",
    "nice": r"(-n\0?-?\d+\0|-\d+\0)?",
    "stdbuf": r"(-[ioe]\0?\w+\0)+",
    **dict.fromkeys(("nohup", "command", "builtin", "noglob", "xargs"), ""),
}
_SHELLS = frozenset(("sh", "bash", "zsh", "dash", "ksh"))
_RUNNERS = frozenset(
    ("sudo", "doas", "env", "exec", "watch", "setsid", "ionice", "flock", "busybox", "coproc", *_TRANSPARENT)
)
FIND_RUNS = frozenset(("-exec", "-execdir", "-ok", "-okdir"))
_MAX_STARTS = 32


def unwrapped(words: Sequence[Word]) -> Sequence[Word]:
    """The command without the wrappers that change nothing about what it may do."""
    while words and words[0].text in _TRANSPARENT:
        wrapper = words[0].text
        options = re.match(_TRANSPARENT[wrapper], "".join(f"{word.text}\0" for word in words[1:]))
        if not options:
            break
        option_count = options[0].count("\0")
        command = words[1 + option_count :]
        if not command or command[0].text.startswith("-"):
            break
        words = [*command, UNKNOWN] if wrapper == "xargs" else command  # xargs adds arguments from its input.
    return words


def runs_another(words: Sequence[Word]) -> bool:
    """Whether the command's arguments hold another command that it runs, as those of `sudo` do."""
    name = os.path.basename(words[0].text)
    if name == "command" and len(words) > 1 and words[1].text in ("-v", "-V"):
        return False
    return name in _RUNNERS or (name == "find" and any(word.text in FIND_RUNS for word in words))


def possible_commands(words: Sequence[Word]) -> Iterator[Sequence[Word]]:
    """The command, and whatever it may run. A runner's flags are not known, so any of its words may start one."""
    if not words:
        return
    yield words
    if runs_another(words):
        gets_more_arguments = any(os.path.basename(word.text) in ("xargs", "find") for word in words)
        starts = [index for index, word in enumerate(words) if index > 0 and not word.text.startswith("-")]
        for index in starts[:_MAX_STARTS]:
            yield [*words[index:], UNKNOWN] if gets_more_arguments else words[index:]
        if len(starts) > _MAX_STARTS:
            yield [UNKNOWN]


def inner_script(words: Sequence[Word]) -> Word | None:
    """The text that `sh -c` or `eval` would run."""
    for name, *rest in possible_commands(words):
        if name.text == "eval" and rest:
            return Word(" ".join(word.text for word in rest), all(word.is_known for word in rest))
        if os.path.basename(name.text) in _SHELLS:
            for index, word in enumerate(rest):
                if re.fullmatch(r"-[a-zA-Z]*c[a-zA-Z]*", word.text):
                    return next((script for script in rest[index:] if not script.text.startswith("-")), None)
    return None
