"""The dataset that a first `plant` would produce, for a dry run."""

from pathlib import Path
from tempfile import TemporaryDirectory

from flawbench.core.files import write_file
from flawbench.core.progress import ProgressReporter
from flawbench.dataset.build import Dataset, build_dataset
from flawbench.dataset.settings import Settings
from flawbench.planting.history.plant import plant_pull_requests
from flawbench.planting.manifest import Manifest
from flawbench.planting.options import SamplingOptions
from flawbench.planting.plant import plant_flaws


class _UnsavedManifest(Manifest):
    def save(self) -> None:
        """Keep the changes staged."""


def preview_dataset(root: Path, settings: Settings, reporter: ProgressReporter) -> Dataset:
    """Plant in the bench at `root` and return the dataset, without writing any file there."""
    manifest = _UnsavedManifest(root)
    plant = plant_pull_requests if settings.plant.item_format == "diff" else plant_flaws
    plant(root, settings, SamplingOptions(), reporter, manifest)
    with TemporaryDirectory() as directory:
        for key in manifest.keys.values():
            for path in (key.path, *key.input_paths):
                write_file(Path(directory, path), manifest.read_file(path).raw)
        return build_dataset(Path(directory), settings.checklist.rules)
