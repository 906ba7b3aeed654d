"""The programs whose arguments are understood. Any other, and any that uses the network, is never read-only."""

import itertools
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from pillion.policy.shell import git
from pillion.policy.shell.effects import CommandEffects, FileAccess, Kind, read_only_if
from pillion.policy.shell.options import Arguments
from pillion.policy.shell.words import UNKNOWN, Word
from pillion.policy.shell.wrappers import FIND_RUNS

_HERE = Word(".")


@dataclass(frozen=True, slots=True)
class _Reader:
    touch: FileAccess | None
    valued: str = ""
    unsafe: str = ""  # Options that write, run something, or lead to files that the command does not name.
    reads: str = ""  # Options whose value is a file.


_READERS = {
    **dict.fromkeys(("echo", "pwd", "true", "false", ":", "whoami", "uname", "id", "nproc"), _Reader(None)),
    **dict.fromkeys(("which", "type", "basename", "dirname", "sleep", "seq", "tr", "exit"), _Reader(None)),
    **dict.fromkeys(("cat", "tac", "nl", "rev", "comm", "cmp", "od", "fold", "expand"), _Reader(FileAccess.READ)),
    **dict.fromkeys(
        ("md5sum", "sha1sum", "sha256sum", "sha512sum", "shasum"), _Reader(FileAccess.READ, "", "-c --check")
    ),
    **dict.fromkeys(("head", "tail"), _Reader(FileAccess.READ, "-n -c")),
    **dict.fromkeys(("stat", "realpath", "readlink"), _Reader(FileAccess.LIST)),
    "cut": _Reader(FileAccess.READ, "-d -f -c -b"),
    "paste": _Reader(FileAccess.READ, "-d"),
    "uniq": _Reader(FileAccess.READ, "-f -s -w"),
    "wc": _Reader(FileAccess.READ, "", "--files0-from", "--files0-from"),
    "file": _Reader(
        FileAccess.READ, "-f -m", "-C -f -m -M -z -Z --compile --files-from --magic-file --uncompress", "-f -m"
    ),
    "sort": _Reader(
        FileAccess.READ,
        "-k -t -o -S -T --output",
        "-o -T --output --compress-program --files0-from --temporary-directory",
        "--files0-from --random-source",
    ),
    "diff": _Reader(
        FileAccess.SEARCH, "-X -x -I", "-l --paginate --from-file --to-file", "-X --exclude-from --from-file --to-file"
    ),
    "ls": _Reader(FileAccess.LIST, "", "-L --dereference"),
    "du": _Reader(FileAccess.LIST, "-d", "-L -X --dereference --files0-from --exclude-from"),
    "tree": _Reader(FileAccess.LIST, "", "-o -R -l -H --fromfile --fromtabfile --gitfile --infofile --hintro --houtro"),
}
# These are never read-only, but a Read deny still stops them.
_OTHER_READERS = re.compile(
    r"less|more|bat|[gm]?awk|yq|source|\.|xxd|hexdump|strings|base(32|64)|dd|ln|install|split|join|column|iconv|pr|fmt"
    r"|zcat|g(un)?zip|xz|bzip2|zgrep|vim?|nvim|nano|ed|perl|openssl|curl|truncate|shred|chmod|chown"
)
_SEARCH_VALUED = (
    "-e -f -m -A -B -C -d --regexp --file --max-count --after-context --before-context --context --directories "
    "--include --exclude --exclude-dir --exclude-from"
)
_RG_VALUED = "-g -t -T -r -j -M -E --glob --iglob --type --type-not --replace --max-depth --sort --color --max-columns"
_SEARCH_SWITCH = re.compile(
    r"-[abcFGHhIiLlnNoPpqRrSsUuvwxE.0-9]|--(recursive|line-number|ignore-case|smart-case|(fixed-strings|(extended|perl|"
    r"word|line)-regexp)|invert-match|count|files(-with-matches|-without-match)?|only-matching|quiet|text|hidden|json|"
    r"multiline|heading|with-filename|no-(heading|filename|messages|ignore|line-number)|colou?r|null|column|vimgrep)"
)
# A bracket may hold the delimiter, and sed would then find flags such as `w` where this finds a pattern.
_SED_REGEX = r"(?:\\.|\[\^?+[^\]\[/\\\n]+\]|[^/\\\[\n])*+"
_SED_ADDRESS = rf"(?:\d+|\$|/{_SED_REGEX}/)"
_SED_STEP = (
    rf" *(?:{_SED_ADDRESS}(?:,(?:{_SED_ADDRESS}|\+\d+))?!?)? *(?:[pdq=]|s/{_SED_REGEX}/(?:\\.|[^/\\\n])*+/[gIip\d]*) *"
)
_SED_SCRIPT = re.compile(rf"{_SED_STEP}(?:;{_SED_STEP})*;?")
_FIND_WRITES = ("-fprint", "-fprint0", "-fprintf", "-fls")
_FIND_UNSAFE = frozenset((*FIND_RUNS, *_FIND_WRITES, "-delete", "-L", "-follow", "-files0-from", "-f"))
_CHANGERS = {
    "mkdir": (FileAccess.WRITE, "-p -v --parents"),
    "touch": (FileAccess.WRITE, "-a -c -m"),
    "tee": (FileAccess.WRITE, "-a --append"),
    "rmdir": (FileAccess.REMOVE, "-v"),
    "rm": (FileAccess.REMOVE, "-r -R -f -v -d --recursive --force"),
}


def conduct_of(words: Sequence[Word]) -> CommandEffects:
    name, *rest = words
    found = _conduct(os.path.basename(name.text), rest)
    # `./cat` may be anything, and a word that is not known yet may turn out to be a flag.
    if "/" in name.text or name.is_match or not all(word.is_known for word in words):
        found.kind = Kind.OTHER
    return found


def _conduct(name: str, rest: Sequence[Word]) -> CommandEffects:
    match name:
        case "git":
            return git.conduct(rest)
        case "grep" | "egrep" | "fgrep" | "rg":
            return _search(name, rest)
        case "sed":
            return _bsd_sed(rest) or _sed(rest)
        case "find":
            return _find(rest)
        case "cp" | "mv":
            return _copy(name, rest)
        case "jq":
            return _jq(rest)
        case "cd":
            is_plain = len(rest) == 1 and not rest[0].text.startswith("-")
            return read_only_if(is_plain).touching(FileAccess.LIST, rest if is_plain else ())
        case "printf":
            return read_only_if(rest and not re.search(r"^-|%[^a-zA-Z]*[hjlLtz]*n", rest[0].text))
        case "command":
            return read_only_if(rest and rest[0].text in ("-v", "-V"))
        case "test":
            return read_only_if(len(rest) == 2 and re.fullmatch(r"-[defLnrswxz]", rest[0].text))
        case "date":
            return read_only_if(all(word.text == "-u" or word.text.startswith("+") for word in rest))
        case "tar" | "zip" | "rsync" | "scp" | "ag" | "ack":
            return CommandEffects().touching(FileAccess.SEARCH, Arguments.of(rest).operands or [_HERE])
        case _ if name in _READERS:
            return _read(name, rest)
        case _ if name in _CHANGERS:
            given, (touch, harmless) = Arguments.of(rest), _CHANGERS[name]
            return CommandEffects(Kind.EDITS if given.has_only(harmless) else Kind.OTHER).touching(
                touch, given.operands
            )
        case _ if _OTHER_READERS.fullmatch(name):
            values = [replace(word, text=re.sub(r"^([\w-]+=)?@?", "", word.text)) for word in rest]
            return CommandEffects().touching(FileAccess.MENTION, values)
    return CommandEffects()


def _read(name: str, rest: Sequence[Word]) -> CommandEffects:
    reader = _READERS[name]
    given = Arguments.of(rest, reader.valued)
    outputs = given.operands[1:] if name == "uniq" else given.values("-o --output") if name == "sort" else []
    found = read_only_if(not outputs and not given.has(reader.unsafe)).touching(FileAccess.WRITE, outputs)
    if not reader.touch:
        found.touching(FileAccess.LIST, [word for word in rest if word.is_match])
    else:
        found.touching(reader.touch, given.operands or ([_HERE] if reader.touch is FileAccess.LIST else []))
    return found.touching(FileAccess.READ, [*given.values(reader.reads), *[UNKNOWN] * given.has("--files0-from")])


def _search(name: str, rest: Sequence[Word]) -> CommandEffects:
    valued = f"{_SEARCH_VALUED} {_RG_VALUED if name == 'rg' else '-D'}"
    given = Arguments.of(rest, valued)
    # An unknown option may have taken a value, and then there is no telling the pattern from the files.
    is_clear = all(option in valued.split() or _SEARCH_SWITCH.fullmatch(option) for option, _ in given.options)
    has_pattern = any(option in ("-e", "-f", "--regexp", "--file", "--files") for option, _ in given.options)
    files = given.operands if has_pattern or not is_clear else given.operands[1:]
    found = read_only_if(is_clear).touching(FileAccess.READ, given.values("-f --file"))
    found.touching(FileAccess.READ, [value for option, value in given.options if value and option == "--exclude-from"])
    if name != "rg" and not given.has("-r -R -d --recursive --dereference-recursive --directories"):
        return found.touching(FileAccess.READ, files)
    return found.touching(FileAccess.SEARCH, files if files and is_clear else [*files, _HERE])


def _bsd_sed(rest: Sequence[Word]) -> CommandEffects | None:
    """What `sed -i '' SCRIPT FILE` does, if it is a plain edit. BSD sed takes the empty word as the backup's suffix."""
    for index, (option, suffix) in enumerate(itertools.pairwise(rest)):
        if re.fullmatch(r"-[Er]*i", option.text) and not suffix.text:
            words = [*rest[: index + 1], *rest[index + 2 :]]
            found = _sed(words)
            # GNU sed takes the empty word as the script, and SCRIPT as a file. That changes no text, except with `-n`.
            if found.kind is Kind.EDITS and not Arguments.of(words, "-e --expression").has("-n --quiet"):
                return found
    return None


def _sed(rest: Sequence[Word]) -> CommandEffects:
    given = Arguments.of(rest, "-e -f --expression --file")
    scripts, files = given.values("-e --expression"), given.operands
    if not scripts and not given.has("-f --file"):
        scripts, files = files[:1], files[1:]
    is_plain = (
        given.has_only("-n -E -r -e -i -z --quiet --expression --regexp-extended")
        and not any(re.match(r"-[nErz]*i.", word.text) for word in rest)  # A suffix names a second file.
        and all(_SED_SCRIPT.fullmatch(script.text) for script in scripts)
    )
    if given.has("-i -I --in-place"):
        # BSD sed takes the word after `-i` as a suffix, and so would run the first file's name as the script.
        is_plain &= not any(re.search(r"[\s;]|^[wrW]/", file.text) for file in files)
        found = CommandEffects(Kind.EDITS if is_plain else Kind.OTHER).touching(FileAccess.WRITE, files)
    else:
        found = read_only_if(is_plain).touching(FileAccess.READ, files)
    return found.touching(FileAccess.READ, given.values("-f --file"))


def _find(rest: Sequence[Word]) -> CommandEffects:
    rest = [word for word in rest if word.text not in ("-H", "-P", "--")]
    texts = [word.text for word in rest]
    end = next((index for index, text in enumerate(texts) if text.startswith(("-", "(", "!"))), len(texts))
    starts = rest[:end] or [_HERE]
    has_leading_option = bool(texts) and re.fullmatch(r"-(O\d*|D|[EXdsx]+)", texts[0])
    found = read_only_if(_FIND_UNSAFE.isdisjoint(texts) and not has_leading_option).touching(FileAccess.LIST, starts)
    return found.touching(
        FileAccess.WRITE, [word for before, word in zip(texts, rest[1:], strict=False) if before in _FIND_WRITES]
    )


def _jq(rest: Sequence[Word]) -> CommandEffects:
    given = Arguments.of(rest)
    is_plain = given.has_only("-r -c -e -s -S -j -M --raw-output --compact-output --sort-keys")
    reaches_out = any(re.search(r"\b(env|ENV|import|include|modulemeta)\b", word.text) for word in given.operands[:1])
    return read_only_if(is_plain and not reaches_out).touching(FileAccess.READ, given.operands[is_plain:])


def _copy(name: str, rest: Sequence[Word]) -> CommandEffects:
    given = Arguments.of(rest, "-t --target-directory")
    *sources, target = [*given.operands, *given.values("-t --target-directory")] or [_HERE]
    found = CommandEffects(Kind.EDITS if given.has_only("-r -R -f -v -n -p -a --recursive --force") else Kind.OTHER)
    found.copies = [(source, target) for source in sources]
    return found.touching(FileAccess.SEARCH, sources).touching(FileAccess.REMOVE, sources if name == "mv" else ())
