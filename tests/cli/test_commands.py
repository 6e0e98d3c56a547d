import subprocess
import sys

import pytest

from flawbench.cli.commands import COMMANDS, load_command


@pytest.mark.parametrize("name", COMMANDS)
def test_table_entry_loads_the_command_of_that_name(name):
    assert load_command(name).name == name


def test_help_imports_no_command_module():
    script = (
        "import sys; from flawbench import cli; cli.flawbench(['--help'], standalone_mode=False); "
        "sys.exit(any(name.startswith(('flawbench.api', 'flawbench.cli.commands.')) for name in sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).returncode == 0
