"""Skills and the user's own slash commands, which `pillion.config.skills` reads.

The model is told only each skill's name and description. When the user types `/name` or the model calls the Skill tool,
`feature` applies the skill's tool rules, hooks and model, and `inline` fills in its text. That text then becomes the
prompt or the tool's result, or goes to a subagent if the skill names a type of agent.

Until its project is trusted, a skill allows no tools, adds no hooks and runs no inline commands.
"""
