"""The `samepage` command. Each command imports what it needs when it runs, so that `--help` is instant."""

import pkgutil
from importlib import import_module

from alignment.cli.common import main as main

for module in pkgutil.iter_modules(__path__, f"{__name__}."):
    import_module(module.name)  # Each adds its commands to `main`.
