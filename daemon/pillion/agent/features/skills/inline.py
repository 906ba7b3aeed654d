"""A skill's text, with the output of its inline commands in their place."""

from pillion.agent.features.base import AgentContext
from pillion.config.skills import Skill
from pillion.errors import PillionError


async def text_of(context: AgentContext, skill: Skill, arguments: str) -> str:
    pieces = skill.template.filled(arguments, skill.variables(context.tool_context.view.root, context.log.id))
    text = ""
    for piece in pieces:
        if isinstance(piece, str):
            text += piece
        else:
            text += await _output(context, skill, piece.command)
    text = text.strip()
    if not text:
        raise PillionError(f"{skill.file} has no text below its frontmatter.")
    if skill.folder:
        return f"The files of this skill are in {skill.folder}.\n\n{text}"
    return text


async def _output(context: AgentContext, skill: Skill, command: str) -> str:
    """Run an inline command. It is a Bash call like any other, so rules, hooks and the sandbox all apply."""
    if reason := _reason_not_to_run(context, skill):
        context.warn_user(f"The inline commands of {skill.name} were not run: {reason}.", once=True)
        return f"[`{command}` was not run]"
    cwd = context.tool_context.cwd
    try:
        result = await context.call("Bash", {"command": command, "description": f"For the skill {skill.name}"})
    finally:
        context.tool_context.change_directory(cwd)
    context.turn.add_skill_paths(result.paths)
    if result.is_error:
        context.warn_user(f"In {skill.name}, `{command}` failed: {result.summary}")
        return f"[`{command}` failed: {result.text}]"
    return result.text.strip("\n")


def _reason_not_to_run(context: AgentContext, skill: Skill) -> str | None:
    """Why the skill's inline commands may not run, or None if they may."""
    if not skill.source.is_trusted:
        return "they wait for `pillion trust`"
    for _, settings in context.tool_context.permissions.book().loaded:
        if settings.values.get("disableSkillShellExecution") is True:
            return f"{settings.origin} turns them off"
    return None
