"""Keeping a conversation inside the model's context window.

`feature` makes room when the window is nearly full. It first *masks* old messages, which replaces their results and
other bulk with a short note. If that frees too little, it has the model write a summary, which replaces them. Either
way it stores one `compaction` event, which `Conversation.compact` applies. Nothing is removed from the log, so
`history_search` can still find what the model no longer has.

`large_results` keeps any one result from filling the window, and `context_usage` shows the user what does fill it.
"""
