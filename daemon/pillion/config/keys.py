"""What in settings files has no effect: keys that Pillion does not know, and values that it cannot use."""

import re
import shlex
from collections.abc import Collection, Iterator, Mapping

from pillion.config.entries import Entry, is_comment, trying
from pillion.config.item import Item, LoadStatus, unknown_key
from pillion.policy.calls import MODE_NAMES, Mode
from pillion.policy.settings.effective import EffectiveSettings
from pillion.policy.settings.files import Settings
from pillion.policy.settings.layers import own_settings_file

KNOWN = frozenset((
    "$schema", "allowManagedHooksOnly", "allowManagedPermissionRulesOnly", "autoCompactEnabled", "autoMemoryDirectory",
    "autoMemoryEnabled", "autoMode", "checkers", "claudeMd", "claudeMdExcludes", "cleanupPeriodDays", "disableAllHooks",
    "disableSkillShellExecution", "disabledMcpjsonServers", "enableAllProjectMcpServers", "enabledMcpjsonServers",
    "env", "hooks", "mcpServers", "model", "permissions", "sandbox", "withholdSensitiveFiles", "allowedHttpHookUrls",
    "httpHookAllowedEnvVars", "allowedMcpServers", "deniedMcpServers", "disableAutoMode", "notifyCommand",
))  # fmt: skip
_CLAUDES = frozenset((
    "agent", "alwaysThinkingEnabled", "apiKeyHelper", "attribution", "autoUpdatesChannel", "availableModels",
    "awsAuthRefresh", "awsCredentialExport", "companyAnnouncements", "effortLevel", "enabledPlugins",
    "extraKnownMarketplaces", "fallbackModel", "fileSuggestion", "forceLoginMethod", "forceLoginOrgUUID",
    "ignorePatterns", "includeCoAuthoredBy", "includeGitInstructions", "language", "otelHeadersHelper", "outputStyle",
    "plansDirectory", "pluginConfigs", "processWrapper", "respectGitignore", "showTurnDuration",
    "skipDangerousModePermissionPrompt", "spinnerTipsEnabled", "spinnerTipsOverride", "spinnerVerbs", "sshConfigs",
    "statusLine", "teammateMode", "worktree",
))  # fmt: skip
_PERMISSIONS = (
    "additionalDirectories", "allow", "ask", "blockReadsOutsideWorkingDirectories",
    "blockWritesOutsideWorkingDirectories", "defaultMode", "deny", "disableAutoMode", "disableBypassPermissionsMode",
)  # fmt: skip
_SWITCHES = (
    "allowManagedHooksOnly", "allowManagedPermissionRulesOnly", "autoCompactEnabled", "autoMemoryEnabled",
    "disableAllHooks", "disableSkillShellExecution", "permissions.blockReadsOutsideWorkingDirectories",
    "permissions.blockWritesOutsideWorkingDirectories",
)  # fmt: skip
_SECRET = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD|PASS|CREDENTIALS?|HEADERS)$", re.IGNORECASE)
_ONLY_OURS = ("cleanupPeriodDays", "notifyCommand", "withholdSensitiveFiles")
_LISTS = ("claudeMdExcludes", "permissions.additionalDirectories", "permissions.allow")


def survey(book: EffectiveSettings) -> list[Item]:
    """With what the repository's settings would allow."""
    items = faults(book)
    for layer, settings in book.loaded:
        items += _unknown(settings, settings.values, KNOWN)
        items += _unknown(settings, settings.permissions, _PERMISSIONS, "permissions")
        for key in _ONLY_OURS if layer.source != own_settings_file() else ():
            if key in settings.values:
                remark = f"`{key}` counts only in {own_settings_file()}"
                items.append(Item("key", key, settings.where(key), LoadStatus.UNSUPPORTED, remark))
        if layer.is_repositorys:
            items += _grants(settings, LoadStatus.LOADED if book.is_trusted else LoadStatus.UNTRUSTED)
    return items


def faults(book: EffectiveSettings) -> list[Item]:
    items: list[Item] = []
    for _, settings in book.loaded:
        top = Entry(settings.values, settings.where)
        for holder in (top, top["permissions"]):
            for key, entry in holder.members().items():
                with trying(items, "setting", key):
                    _check(".".join(map(str, entry.path)), entry)
    return items


def _check(name: str, entry: Entry) -> None:
    if name in _SWITCHES:
        entry.flag()
    elif name in _LISTS:
        entry.texts()
    elif name == "env":
        entry.pairs()
    elif name == "permissions.defaultMode" and entry.value not in (None, *MODE_NAMES):
        raise entry.must_be(f"one of {', '.join(Mode)}")
    elif name == "cleanupPeriodDays" and entry.value != 0:
        entry.amount("days")


def _unknown(settings: Settings, values: Mapping[str, object], known: Collection[str], *path: str) -> Iterator[Item]:
    for key in values:
        if key in known or is_comment(key):
            continue
        if not path and key in _PERMISSIONS:
            remark = f"`{key}` counts only inside `permissions`"
        else:
            remark = unknown_key(key, known, _CLAUDES)
        yield Item("key", key, settings.where(*path, key), LoadStatus.UNSUPPORTED, remark)


def _grants(settings: Settings, standing: LoadStatus) -> Iterator[Item]:
    named = variables if isinstance(variables := settings.values.get("env"), dict) else {}
    # A value such as BASH_ENV's runs a program, so it is shown.
    assigned = [f"{name}={'…' if _SECRET.search(name) else shlex.quote(str(named[name]))}" for name in named]
    wider = [Mode.ACCEPT_EDITS.value] * (settings.default_mode == Mode.ACCEPT_EDITS)
    for kind, path, granted in (
        ("allow rules", ("permissions", "allow"), settings.allow),
        ("extra folders", ("permissions", "additionalDirectories"), settings.strings("additionalDirectories")),
        ("variables", ("env",), assigned),
        ("default mode", ("permissions", "defaultMode"), wider),
    ):
        if granted:
            yield Item(kind, "", settings.where(*path), standing, runs=", ".join(granted))
