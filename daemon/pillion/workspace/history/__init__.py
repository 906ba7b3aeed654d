"""Finding the changes that agents make without asking, and putting them up for review afterwards.

`capture` is told when an agent's calls begin and end, and decides whose each change is. It finds the changes by asking
the `baseline`, a snapshot of the workspace's files, what differs since the last look. `applied_reviews` then turns each
change into an applied review. From there on, the `review` package handles the answers and the feedback to the agent.

The baseline leaves clean tracked files to `git`, and never writes to the user's repository. `names` matches its names
to the disk's on a volume that ignores letter case. The contents of a secret or denied file are never copied.
"""
