"""Everything that the agent does beyond its loop, in one folder or file for each feature.

A feature is a subclass of `base.Feature`. It can add tools, slash commands and reminders, and the loop and the pipeline
call it at fixed points of a turn. It works from the session's `base.AgentContext`, and finds another feature with
`AgentContext.feature`. `registry` lists the features in the order in which they are called. `config_files` has the
helpers with which features read instructions, skills and the like.
"""
