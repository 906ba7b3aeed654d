"""Three features that put the text of the user's own files before the model, as reminders.

- `feature` gives it CLAUDE.md and the other instruction files. Some apply only once the agent works on certain files.
- `memory` gives it the notes that it keeps in MEMORY.md, and lets it change them without a question.
- `reminders` gives it a reminder rule's text after each call that the rule matches.

`pillion.config` finds and parses the files. They are read again for each turn, and pass the gate before they are used.
"""
