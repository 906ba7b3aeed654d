"""`pillion -p`: one turn, printed for a script.

`run` sends the prompt and follows the session's log until the turn ends, and `messages` turns events into the JSON of
`--output-format`. The turn itself runs in the daemon. Scripts wait for this command, so the package must not import
asyncio, pydantic or the terminal's libraries.
"""
