import re

from tests.contracts.limits_page import constants, figures

_IS_A_LIMIT = re.compile(r"MOST_|LONGEST|LARGEST|WIDEST|DEEPEST|_BYTES$|KEEP_")
# These only shorten what is shown, pace some work or size a cache. By module, or by name in any module.
_UNOBSERVABLE = {
    *("_MOST_NAMED", "_MOST_TOLD", "_LONGEST_REMARK", "_LONGEST_SUMMARY", "_LONGEST_PAUSE", "_LONGEST_TITLE"),
    *("cli/agent/progress", "cli/agent/questions", "cli/agent/stream", "text/display", "workspace/watcher"),
    *("actions", "asking", "hunks", "home", "agent/schedules/scheduler", "policy/jsonc", "workspace/standing"),
    "agent/parts/navigation _LONGEST_LINE",
    "agent/servers/tools _LONGEST_SUBJECT",
    "agent/teams/team _MOST_DEPARTED",
    "agent/tools/ripgrep _LONGEST_RECORD",
    "cli/agent/completion _LONGEST_WORD",
    "cli/agent/completion _MOST_SHOWN",
    "cli/agent/headless _MOST_EARLY",
    "config/memory _LONGEST_NAME",
    "service/withholding _MOST_WORDS",
    "workspace/aftermath _MOST_CREDITS",
}


def test_the_page_and_the_code_agree():
    in_code, on_page = constants(), figures()
    wrong = {key: (figure, in_code.get(key)) for key, figure in on_page if in_code.get(key) != figure}
    assert not wrong, "docs/reference/limits.md gives the first figure, and the code has the second"

    def is_observable(file, name):
        module = file.split("/", 2)[2].removesuffix(".py")
        return _IS_A_LIMIT.search(name) and _UNOBSERVABLE.isdisjoint((module, name, f"{module} {name}"))

    unlisted = sorted(key for key in in_code.keys() - dict(on_page).keys() if is_observable(*key))
    assert not unlisted, "give each a row in docs/reference/limits.md, or add it to _UNOBSERVABLE"
