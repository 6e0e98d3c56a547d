"""`python bench.py …` is `flawbench …`, from a checkout."""

import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
sys.path.insert(0, str(ROOT / "src"))

try:
    from flawbench.cli import main

    main()
except ModuleNotFoundError as error:
    print(f'{error.name} is not installed. Run: "{sys.executable}" -m pip install -e "{ROOT}"', file=sys.stderr)
    sys.exit(2)
