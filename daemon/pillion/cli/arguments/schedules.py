"""Commands for schedules."""

from pillion.cli.arguments.agent_flags import MODES, positive
from pillion.cli.arguments.command import Commands, command


def add(commands: Commands) -> None:
    schedule = command(
        commands, "schedule", "commands.schedules:listing", "list, add and remove scheduled prompts", json=True
    )
    schedule.add_argument("--all", action="store_true", help="every workspace's")
    subcommands = schedule.add_subparsers(title="commands", metavar="COMMAND")
    listing = command(subcommands, "list", "commands.schedules:listing", "list them", json=True)
    listing.add_argument("--all", action="store_true", help="every workspace's")

    adding = command(
        subcommands, "add", "commands.schedules:add", "run a prompt here, in a new session each time", json=True
    )
    add = adding.add_argument
    add("when", metavar="WHEN", help='an interval such as 30m, or a cron expression such as "0 9 * * 1-5"')
    add("prompt", metavar="PROMPT")
    add("--once", action="store_true", help="only the first time")
    add("--zone", metavar="NAME", help="a time zone such as Europe/Paris (default: this machine's)")
    add("--permission-mode", dest="mode", choices=MODES, metavar="MODE", help=", ".join(MODES))
    add("--model", help="a model's id or alias")
    add("--max-turns", type=positive, metavar="N", help="end a run after this many replies")
    add("--max-tokens", type=positive, metavar="N", help="end a run after this many tokens, sent and received")

    run = command(subcommands, "run", "commands.schedules:run", "run one now")
    run.add_argument("id", metavar="ID")
    remove = command(subcommands, "remove", "commands.schedules:remove", "remove one")
    remove.add_argument("id", metavar="ID")
