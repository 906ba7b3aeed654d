"""The kinds of tool. A client decides how to draw a call by its kind, and never by the tool's name."""

import enum


class ToolKind(enum.Enum):
    """What a tool does, as far as that matters to a client."""

    READ = enum.auto()
    EDIT = enum.auto()
    SEARCH = enum.auto()
    EXECUTE = enum.auto()  # The call's subject is a command, and its result is the command's output.
    JOB_OUTPUT = enum.auto()  # The result is the output of something that runs in the background.
    FETCH = enum.auto()
    SWITCH_MODE = enum.auto()
    CHANGE_TASK = enum.auto()  # The change also shows in the live list of tasks.
    OTHER = enum.auto()


_KINDS = {
    "Read": ToolKind.READ,
    "Edit": ToolKind.EDIT,
    "Write": ToolKind.EDIT,
    "NotebookEdit": ToolKind.EDIT,
    "Grep": ToolKind.SEARCH,
    "Glob": ToolKind.SEARCH,
    "Bash": ToolKind.EXECUTE,
    "TaskOutput": ToolKind.JOB_OUTPUT,
    "WebFetch": ToolKind.FETCH,
    "WebSearch": ToolKind.FETCH,
    "EnterPlanMode": ToolKind.SWITCH_MODE,
    "ExitPlanMode": ToolKind.SWITCH_MODE,
    "TaskCreate": ToolKind.CHANGE_TASK,
    "TaskUpdate": ToolKind.CHANGE_TASK,
}


def tool_kind(name: str) -> ToolKind:
    return _KINDS.get(name, ToolKind.OTHER)
