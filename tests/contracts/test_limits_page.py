"""docs/reference/limits.md lists every limit that a user can run into, with the figure that the code has."""

import re

from tests.contracts.limits_page import constants, figures

_IS_A_LIMIT = re.compile(r"MAX_|_BYTES$|KEEP_")
# These only shorten what is shown, pace some work or size a cache.
_UNOBSERVABLE_NAMES = {
    "_MAX_NAMED",
    "_MAX_PAUSE_SECONDS",
    "_MAX_REMARK_LENGTH",
    "_MAX_REPORTED",
    "_MAX_SUMMARY_LENGTH",
    "_MAX_TITLE_LENGTH",
}
_UNOBSERVABLE = {
    ("agent/features/mcp/tools", "_MAX_SUBJECT_LENGTH"),
    ("agent/features/teams/team", "_MAX_DEPARTED"),
    ("agent/tools/navigation", "_MAX_LINE_LENGTH"),
    ("agent/tools/ripgrep", "_MAX_RECORD_LENGTH"),
    ("cli/headless/run", "_MAX_EARLY_EVENTS"),
    ("cli/tui/completion", "_MAX_SHOWN"),
    ("cli/tui/completion", "_MAX_WORD_LENGTH"),
    ("cli/tui/progress", "_MAX_AGENTS"),
    ("cli/tui/progress", "_MAX_SCHEDULES"),
    ("cli/tui/progress", "_MAX_TASKS"),
    ("cli/tui/questions", "_MAX_RULES"),
    ("cli/tui/stream", "_MAX_OPEN_FENCE_LENGTH"),
    ("config/memory", "_MAX_NAME_LENGTH"),
    ("home", "_MAX_SOCKET_PATH_LENGTH"),
    ("server/actions", "_MAX_FIXES_IN_A_MENU"),
    ("server/actions", "_MAX_HUNKS_IN_A_MENU"),
    ("server/agent_prompts", "_MAX_OFFERED_COMMAND_LENGTH"),
    ("server/hunks", "_MAX_LINE_LENGTH"),
    ("sessions/schedules/scheduler", "_MAX_WAIT"),
    ("text/display", "_MAX_WORD_DIFF_LENGTH"),
    ("text/jsonc", "_MAX_NAMED_DEPTH"),
    ("workspace/buffers/disk_state", "_MAX_SAVE_SECONDS"),
    ("workspace/review/write_verifier", "_MAX_CREDITS"),
    ("workspace/watcher", "_MAX_BURST_MS"),
}


def module_of(file):
    return file.split("/", 2)[2].removesuffix(".py")


def test_each_figure_on_the_page_is_the_one_in_the_code():
    in_code = constants()
    wrong = {key: (figure, in_code.get(key)) for key, figure in figures() if in_code.get(key) != figure}
    assert not wrong, "docs/reference/limits.md gives the first figure, and the code has the second"


def test_each_limit_in_the_code_is_on_the_page():
    limits = {(file, name) for file, name in constants() if _IS_A_LIMIT.search(name)}
    assert len(limits) > 100, "limits are found by their names, and those seem to have changed"
    unlisted = {(module_of(file), name) for file, name in limits - dict(figures()).keys()}
    unlisted = {(module, name) for module, name in unlisted if name not in _UNOBSERVABLE_NAMES}
    assert unlisted == _UNOBSERVABLE, "give each new one a row in docs/reference/limits.md, or add it to _UNOBSERVABLE"
