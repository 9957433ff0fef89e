"""The tasks of `train`, by name. To add one, write its file and list it here."""

from .base import Task
from .captioner import CaptionTask
from .language_model import LanguageModelTask
from .seq2seq import Seq2SeqTask
from .vae import VAETask

CaptionTask.variants = (Seq2SeqTask,)

TASKS: dict[str, type[Task]] = {"vae": VAETask, "caption": CaptionTask, "lm": LanguageModelTask}
