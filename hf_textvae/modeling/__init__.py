"""All that a checkpoint needs to run, save and push. Imports only torch, transformers, the Hub and the runtime."""

from . import versions  # noqa: F401 (first, so that a wrong release is refused before an import fails on it)
