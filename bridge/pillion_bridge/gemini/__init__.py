"""Gemini CLI's IDE protocol: a discovery file, Streamable HTTP, context updates and diffs."""
