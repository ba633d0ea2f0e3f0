"""Import what only an optional extra installs."""

import importlib
from types import ModuleType

from amiss.errors import AmissError


def require(module: str, extra: str) -> ModuleType:
    """The module, or an error that says how to install the extra that brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise AmissError(
            f'this needs the {extra} extra ({error}); in the amiss source folder, run: pip install ".[{extra}]"'
        ) from error
