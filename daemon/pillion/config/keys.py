"""The keys of settings files that Pillion does nothing with."""

from collections.abc import Collection, Iterator, Mapping

from pillion.config.entries import is_comment
from pillion.config.item import Item, Standing
from pillion.config.shelf import unknown_key
from pillion.policy.rulebook import Rulebook
from pillion.policy.settings import Settings

KNOWN = frozenset((
    "$schema", "allowManagedHooksOnly", "allowManagedPermissionRulesOnly", "autoCompactEnabled", "autoMemoryDirectory",
    "autoMemoryEnabled", "autoMode", "checkers", "claudeMd", "claudeMdExcludes", "cleanupPeriodDays", "disableAllHooks",
    "disableSkillShellExecution", "disabledMcpjsonServers", "enableAllProjectMcpServers", "enabledMcpjsonServers",
    "env", "hooks", "mcpServers", "model", "permissions", "sandbox", "withholdSensitiveFiles", "allowedHttpHookUrls",
    "httpHookAllowedEnvVars", "allowedMcpServers", "deniedMcpServers", "disableAutoMode",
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


def survey(book: Rulebook) -> list[Item]:
    """With what the repository's settings would allow."""
    items: list[Item] = []
    for layer, settings in book.loaded:
        items += _unknown(settings, settings.values, KNOWN)
        items += _unknown(settings, settings.permissions, _PERMISSIONS, "permissions")
        if layer.is_repositorys:
            items += _grants(settings, Standing.LOADED if book.is_trusted else Standing.UNTRUSTED)
    return items


def _unknown(settings: Settings, values: Mapping[str, object], known: Collection[str], *path: str) -> Iterator[Item]:
    for key in values:
        if key in known or is_comment(key):
            continue
        if not path and key in _PERMISSIONS:
            remark = f"`{key}` counts only inside `permissions`"
        else:
            remark = f"`{key}` is not supported" if key in _CLAUDES else unknown_key(key, known)
        yield Item("key", key, settings.where(*path, key), Standing.UNSUPPORTED, remark)


def _grants(settings: Settings, standing: Standing) -> Iterator[Item]:
    variables = settings.values.get("env")
    for kind, path, granted in (
        ("allow rules", ("permissions", "allow"), settings.allow),
        ("extra folders", ("permissions", "additionalDirectories"), settings.strings("additionalDirectories")),
        ("variables", ("env",), variables if isinstance(variables, dict) else ()),
    ):
        if granted:
            yield Item(kind, "", settings.where(*path), standing, runs=", ".join(granted))
