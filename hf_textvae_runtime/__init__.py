"""Runs an exported model without torch. `hf_textvae` builds on this package, and never the other way round."""

from .errors import InputError
from .exported.captioner import ExportedCaptioner
from .exported.language_model import ExportedLanguageModel
from .exported.loading import load
from .exported.vae import ExportedVAE

__all__ = ["ExportedCaptioner", "ExportedLanguageModel", "ExportedVAE", "InputError", "load"]
