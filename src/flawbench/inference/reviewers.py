"""A reviewer: a model combined with a lens."""

import shlex

from flawbench.core.records import Record
from flawbench.inference.lenses import Lens
from flawbench.inference.models import Model
from flawbench.inference.prompts import render_template
from flawbench.storage.run_log import ReviewerVersion
from flawbench.storage.scope import Scope


class Reviewer(Record, frozen=True):
    model: Model
    lens: Lens

    @property
    def version(self) -> ReviewerVersion:
        model, lens = self.model, self.lens
        return ReviewerVersion(
            model=model.name,
            lens=lens.name,
            backend=model.backend,
            settings=model.identity,
            template=render_template(lens),
        )

    @property
    def bench_command(self) -> str:
        """The command line that runs the bench for this reviewer."""
        subcommand = "export" if self.model.backend == "hand" else "run"
        return f"flawbench {subcommand} {self.cli_options}"

    @property
    def cli_options(self) -> str:
        """The options that select this reviewer, quoted for a POSIX shell."""
        return shlex.join(["--model", self.model.name, "--lens", self.lens.cli_argument])

    @property
    def scope(self) -> Scope:
        return Scope(self.model.settings.files, self.lens.files, self.lens.classes)
