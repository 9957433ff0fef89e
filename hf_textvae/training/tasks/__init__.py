"""The tasks of `train`, by name. To add one, write its file and list it here."""

from .base import Task
from .captioner import CaptionTask
from .language_model import LanguageModelTask
from .vae import VAETask

TASKS: dict[str, type[Task]] = {"vae": VAETask, "caption": CaptionTask, "lm": LanguageModelTask}
