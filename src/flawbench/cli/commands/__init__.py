"""One module per command. To add a command, add its module here and list it in `COMMANDS`."""

from importlib import import_module
from typing import NamedTuple

import click


class CommandEntry(NamedTuple):
    module: str
    function: str
    summary: str  # listed here, so that `flawbench --help` imports no command


COMMANDS = {
    "init": CommandEntry("init", "init_command", "Create a bench here, from your own work or the starter."),
    "plant": CommandEntry("plant", "plant_command", "Write answer keys: by operator, model, commit or pair."),
    "build": CommandEntry("build", "build_command", "Write the flawed items and their clean controls."),
    "run": CommandEntry("run", "run_command", "Have reviewers read the items, and print the scorecard."),
    "export": CommandEntry("export", "export_command", "Write blind prompts, for a chat window or a person."),
    "import": CommandEntry("import_", "import_command", "Import the replies to exported prompts."),
    "verify": CommandEntry("verify", "verify_command", "Have a judge rule on unresolved catches and unverified flags."),
    "report": CommandEntry("report", "report_command", "Show the scorecard of saved runs."),
    "explain": CommandEntry("explain", "explain_command", "Show why each review did or did not catch a flaw."),
    "label": CommandEntry("label", "label_command", "Record your own ruling on a finding."),
    "gate": CommandEntry("gate", "gate_command", "Decide whether a reviewer may comment."),
    "compare": CommandEntry(
        "compare", "compare_command", "Test whether one reviewer or version is better than another."
    ),
    "checklist": CommandEntry(
        "checklist", "checklist_command", "Test that each rule of a checklist still fires, and only when it should."
    ),
    "review": CommandEntry("review", "review_command", "Use a benched reviewer on real chapters or changes."),
    "loop": CommandEntry("loop", "loop_command", "Review, fix and review again, to see whether it converges."),
}


def load_command(name: str) -> click.Command | None:
    """Import and return the command `name`, or return None if there is no such command."""
    if (entry := COMMANDS.get(name)) is None:
        return None
    command: click.Command = getattr(import_module(f"{__name__}.{entry.module}"), entry.function)
    return command
