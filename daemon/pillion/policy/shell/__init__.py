"""What a shell command would do, and whether the rules allow it. The command is never run here.

A command is analysed in three stages.

1. Parsing. `script` splits the text into steps, each a simple command with the folders that it may run in. `syntax`
   wraps tree-sitter and reports whatever bash might read differently. `words` removes quotes and expands braces and
   wildcards, and `wrappers` sees through commands such as `timeout` and `sudo`.
2. Effects. `programs` and `git` know the arguments of common programs, which `options` splits. They describe each step
   as `effects.CommandEffects`: whether it is read-only, and which paths it reads, writes or removes.
3. Rules. `commands` matches each step against `Bash(...)` rules with `patterns`. `reach` checks the step's paths, and
   the files below them, against Read and Edit rules.

`exposure` reuses the first two stages to list the files that a command's output could quote.

The analysis errs on the side of asking. A program that is not known is never read-only, and a word whose value depends
on running the command may be any path or flag. tree-sitter is imported on first use, to keep start-up fast.
"""
