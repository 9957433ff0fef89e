"""What every trained model can do: load, save, publish, be evaluated and be reported on."""

import os
from pathlib import Path
from typing import Any, ClassVar, Self

from ..data.columns import ReadOptions
from ..data.table import Table, read_table
from ..data.writing import check_target, new_file
from ..evaluation.findings import Effort, Findings
from ..inference.decoding import MAX_SAMPLES, check_count, check_seed, generator_for, sample_texts, search_options
from ..inference.loading import load_model, task_of
from ..inference.training_texts import TrainingHashes
from ..modeling.card_files import CARD_MODEL_ID
from ..modeling.errors import InputError
from ..modeling.hub import staged
from ..modeling.processing import tokenizer_of
from ..progress import say
from ..publishing.card import card_bytes
from ..publishing.saving import save_with_card
from ..training.run_folder import read_history


class TrainedModel:
    """A model with its tokenizer or processor."""

    task: ClassVar[str | None] = None

    def __init__(self, model: Any, processor: Any) -> None:
        self.model, self.processor = model.eval(), processor
        self.tokenizer = tokenizer_of(processor)

    @classmethod
    def from_pretrained(cls, name: str | os.PathLike[str], device: Any = None, **hub: Any) -> Self:
        """From a folder or a Hub id. `hub` takes `revision`, `token` and the like."""
        return cls(*load_model(name, cls.task, device, **hub))

    def save_pretrained(self, folder: str | os.PathLike[str]) -> None:
        save_with_card(self.model, self.processor, folder)

    def push_to_hub(self, repo_id: str, **options: Any) -> str:
        """Publish in one commit, privately unless `private=False`. Also takes `revision`, `tag` and `token`.

        A model that may give away its training text is made public only with `allow_leaks=True`.
        """
        return str(self.model.push_to_hub(repo_id, **self._companions() | options))

    def files_to_push(self) -> dict[str, int]:
        """What a push would send, with sizes in bytes. Nothing is sent."""
        with staged(self.model, CARD_MODEL_ID, **self._companions()) as folder:
            return {
                path.relative_to(folder).as_posix(): path.stat().st_size
                for path in sorted(folder.rglob("*"))
                if path.is_file()
            }

    def _companions(self) -> dict[str, Any]:
        return {"tokenizer": self.processor, "card": card_bytes(self.model)}

    def read(self, data: Any, split: str = "test", **reading: Any) -> Table:
        """`data` as a table, with the columns that the model was trained on unless others are named."""
        if unknown := set(reading) - set(ReadOptions.__dataclass_fields__):
            raise InputError(
                f"There is no option {unknown.pop()}. Data is read with: {', '.join(ReadOptions.__dataclass_fields__)}."
            )
        summary = self.model.config.training_summary or {}
        usual = summary.get("columns", {})
        reading.setdefault("redact", summary.get("redact", False))  # or its own training texts would not be known
        return read_table(
            data, ReadOptions(**reading), split, paired=task_of(self.model) == "caption", usual_columns=usual
        )

    def evaluate(self, data: Any, **options: Any) -> dict[str, Any]:
        """Figures and a verdict on `data`, or on its test split.

        `options` are `samples`, `num_beams`, `seed`, `cache_dir`, and those for reading, such as `text_column`.
        `baselines=True` adds the classics, fitted to the model's training data; `baseline_data` says where that is.
        Texts that the model was trained on are left out and counted, unless `keep_training_texts=True`.
        """
        return self._assess(data, **options).figures

    def report(
        self, data: Any, out: str | os.PathLike[str], *, overwrite: bool = False, **options: Any
    ) -> dict[str, Any]:
        """Write the evaluation as one HTML file, and return its figures. The file quotes the data."""
        from ..publishing.report import render_report

        check_target(Path(out), overwrite)
        findings = self._assess(data, **options)
        with new_file(Path(out), overwrite) as file:
            file.write(render_report(self.model, self.processor, findings, read_history(self.model)))
        return findings.figures

    def _assess(
        self,
        data: Any,
        samples: int = 16,
        num_beams: int = 5,
        seed: int = 0,
        cache_dir: Any = None,
        baselines: bool = False,
        baseline_data: Any = None,
        keep_training_texts: bool = False,
        **reading: Any,
    ) -> Findings:
        from ..evaluation.assess import add_verdict, material_from, measure  # slow to import, and seldom needed

        check_count("samples", samples)
        check_seed(seed)
        search_options(num_beams)
        wanted = baselines or baseline_data is not None
        if wanted and task_of(self.model) == "caption":
            raise InputError("The baselines read no source, so they say nothing of a captioner. Leave out --baselines.")
        table = self.read(data, **reading)
        if table.skipped:
            say(f"Skipped in {table.name}: {table.skipped_note()}.")
        known = self.training_hashes()
        material = material_from(table, self.model, self.processor, cache_dir, known, keep_training_texts)
        beside = self._baselines(data, baseline_data, reading, material, seed) if wanted else {}
        effort = Effort(samples, num_beams=num_beams, seed=seed)
        findings = measure(self.model, self.tokenizer, material, effort, known)
        if beside:
            findings.figures["protocol"] += f"; baselines fitted to {beside.pop('baseline_texts')}"
        findings.figures |= beside
        return add_verdict(findings, self.model.config.training_summary, self.tokenizer, material)

    def _baselines(self, data: Any, given: Any, reading: dict[str, Any], material: Any, seed: int) -> dict[str, Any]:
        from ..baselines.comparison import baseline_figures, find_training_texts

        train = find_training_texts(self.model, given, data, ReadOptions(**reading), self.training_hashes())
        return baseline_figures(self.model, self.tokenizer, material, train, seed)

    def training_hashes(self) -> TrainingHashes:
        """Of the texts that the model is known to have been trained on."""
        return TrainingHashes.of(self.model)


class LanguageModel(TrainedModel):
    """The decoder on its own."""

    task = "lm"

    def sample(self, n: int = 10, *, seed: int | None = None, temperature: float | None = None) -> list[str]:
        """New texts. `temperature` defaults to the saved one; at 0 the likeliest word is always taken."""
        check_count("n", n, least=0, most=MAX_SAMPLES)
        options = {} if temperature is None else search_options(1, temperature)
        return sample_texts(self.model, self.tokenizer, n, options | {"generator": generator_for(seed)})
