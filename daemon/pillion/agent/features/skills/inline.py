"""A skill's text, with the output of its inline commands in their place."""

from pillion.agent.features.base import AgentContext
from pillion.config.skills import Skill
from pillion.errors import PillionError


async def text_of(context: AgentContext, skill: Skill, arguments: str) -> str:
    pieces = skill.template.filled(arguments, skill.variables(context.place.view.root, context.log.id))
    text = "".join([one if isinstance(one, str) else await _output(context, skill, one.command) for one in pieces])
    if not text.strip():
        raise PillionError(f"{skill.file} has no text below its frontmatter.")
    return f"The files of this skill are in {skill.folder}.\n\n" * bool(skill.folder) + text.strip()


async def _output(context: AgentContext, skill: Skill, command: str) -> str:
    """It is a Bash call like any other, so rules, hooks and the sandbox all apply."""
    if obstacle := _obstacle(context, skill):
        context.warn_user(f"The inline commands of {skill.name} were not run: {obstacle}.", once=True)
        return f"[`{command}` was not run]"
    was = context.place.cwd
    try:
        result = await context.call("Bash", {"command": command, "description": f"For the skill {skill.name}"})
    finally:
        context.place.cwd = was
    context.turn.add_skill_paths(result.paths)
    if result.is_error:
        context.warn_user(f"In {skill.name}, `{command}` failed: {result.summary}")
    return f"[`{command}` failed: {result.text}]" if result.is_error else result.text.strip("\n")


def _obstacle(context: AgentContext, skill: Skill) -> str | None:
    if not skill.source.is_trusted:
        return "they wait for `pillion trust`"
    for _, settings in context.place.permissions.book().loaded:
        if settings.values.get("disableSkillShellExecution") is True:
            return f"{settings.origin} turns them off"
    return None
