"""What every trained model can do: load, save, publish, be evaluated and be reported on."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, Self

from hf_textvae_options import READING_OPTIONS, ReadOptions

from ..data.readers.opening import open_data
from ..data.table import Table, read_table
from ..data.writing import check_target, new_file
from ..evaluation.dataset import eval_dataset_from
from ..evaluation.evaluator import Evaluator
from ..evaluation.language import LanguageModelEvaluator
from ..evaluation.output import EvalConfig, EvalOutput
from ..inference.decoding import (
    MAX_BEAMS,
    MAX_SAMPLES,
    check_count,
    check_seed,
    generation_kwargs,
    generator_for,
    sample_texts,
)
from ..inference.loading import load_model
from ..inference.training_texts import TrainingHashes
from ..modeling.card_files import CARD_MODEL_ID
from ..modeling.errors import InputError
from ..modeling.hub import staged
from ..modeling.processing import Processor, tokenizer_of
from ..modeling.summary import TrainingSummary
from ..modeling.text_model import CausalLM, TextModel
from ..progress import say
from ..publishing.model_card import card_bytes
from ..publishing.saving import save_with_card
from ..training.run_folder import read_history


class TrainedModel:
    """What `TextVAE`, `Captioner` and `LanguageModel` share. Each has a `model`, a `tokenizer` and a `processor`."""

    task: ClassVar[str]
    model_class: ClassVar[type[TextModel]]
    evaluator: ClassVar[type[Evaluator]]

    def __init__(self, model: TextModel, processor: Processor) -> None:
        self.model, self.processor = model.eval(), processor
        self.tokenizer = tokenizer_of(processor)

    @classmethod
    def from_pretrained(cls, name: str | os.PathLike[str], device: Any = None, **hub: Any) -> Self:
        """Open a saved model of this kind.

        Args:
            name, device, hub: As for `load`.

        Example:
            >>> vae = TextVAE.from_pretrained("runs/reviews")
        """
        return cls(*load_model(name, cls.model_class, device, **hub))

    def save_pretrained(self, folder: str | os.PathLike[str]) -> None:
        """Write the weights, code, tokenizer and card, whole or not at all.

        Args:
            folder: Any model that is there is replaced.

        Example:
            >>> vae.save_pretrained("runs/copy")
        """
        save_with_card(self.model, self.processor, folder)

    def export(self, folder: str | os.PathLike[str], *, int8: bool = False, overwrite: bool = False) -> float:
        """Write ONNX graphs that `hf_textvae_runtime.load` and the commands run without torch.

        They are checked against this model first. The result is the largest difference found, as a share of the
        deviation of the numbers compared.

        Args:
            folder: A new or empty one.
            int8: Quantise the weight matrices. It is quicker, and changes a few texts.
            overwrite: Replace an earlier export in `folder`.

        Example:
            >>> lm.export("runs/lm-onnx") < 1e-4
            True
        """
        from ..exporting.export import export_model

        return export_model(self.model, self.processor, folder, int8, overwrite, self._warning())

    def _warning(self) -> str:
        """For whoever embeds texts with it."""
        return ""

    def push_to_hub(self, repo_id: str, **options: Any) -> str:
        """Publish in one commit, and return its address.

        Args:
            repo_id: As owner/name.
            options: `private=False`, `allow_leaks`, `revision`, `tag`, `token` and `commit_message`.

        Example:
            >>> address = vae.push_to_hub("me/reviews")
        """
        return str(self.model.push_to_hub(repo_id, **self._companions() | options))

    def files_to_push(self) -> dict[str, int]:
        """What a push would send, with sizes in bytes. Nothing is sent.

        Example:
            >>> "model.safetensors" in vae.files_to_push()
            True
        """
        with staged(self.model, CARD_MODEL_ID, **self._companions()) as folder:
            return {
                path.relative_to(folder).as_posix(): path.stat().st_size
                for path in sorted(folder.rglob("*"))
                if path.is_file()
            }

    def _companions(self) -> dict[str, Any]:
        return {"tokenizer": self.processor, "card": card_bytes(self.model)}

    def read(self, data: Any, split: str = "test", **reading: Any) -> Table:
        """Data as a table, with the columns that the model was trained on unless others are named.

        Args:
            data: As for `train`.
            split: Of data that has splits.
            reading: Options for reading files, such as `text_column`.

        Example:
            >>> vae.read("reviews.csv").text_column
            'text'
        """
        return read_table(
            data,
            self._read_options(reading),
            split,
            paired=self.model.config.is_encoder_decoder,
            usual_columns=TrainingSummary.of(self.model.config).columns,
        )

    def _read_options(self, reading: dict[str, Any]) -> ReadOptions:
        if unknown := set(reading) - set(READING_OPTIONS):
            raise InputError(f"There is no option {unknown.pop()}. Data is read with: {', '.join(READING_OPTIONS)}.")
        redacts = TrainingSummary.of(self.model.config).redact  # or its own training texts would not be known
        return replace(ReadOptions(redact=redacts), **reading)

    def evaluate(self, data: Any, **options: Any) -> dict[str, Any]:
        """Figures and a verdict. Texts that the model was trained on are left out and counted.

        Args:
            data: As for `train`. Of splits, the test split is read.
            options: Those of `textvae evaluate`, such as `samples`, `baselines` and `text_column`.

        Example:
            >>> vae.evaluate("more-reviews.txt")["verdict"]
            'healthy'
        """
        return self._evaluate(data, **options).figures

    def report(
        self, data: Any, out: str | os.PathLike[str], *, overwrite: bool = False, **options: Any
    ) -> dict[str, Any]:
        """Write the evaluation as one HTML file, which quotes the data, and return its figures.

        Args:
            data, options: As for `evaluate`.
            out: The file.
            overwrite: Replace it if it exists.

        Example:
            >>> figures = vae.report("more-reviews.txt", "report.html")
        """
        from ..publishing.report import render_report

        check_target(Path(out), overwrite)
        output = self._evaluate(data, **options)
        with new_file(Path(out), overwrite) as file:
            file.write(render_report(self.model, self.processor, output, read_history(self.model)))
        return output.figures

    def _evaluate(
        self,
        data: Any,
        samples: int = 16,
        num_beams: int | None = None,
        seed: int = 0,
        cache_dir: str | Path | None = None,
        baselines: bool = False,
        baseline_data: Any = None,
        keep_training_texts: bool = False,
        **reading: Any,
    ) -> EvalOutput:
        check_count("samples", samples)
        check_count("num_beams", 1 if num_beams is None else num_beams, maximum=MAX_BEAMS)
        check_seed(seed)
        if baselines and not self.evaluator.has_baselines:
            raise InputError("The baselines read no source, so they say nothing of a captioner. Leave out `baselines`.")
        if TrainingSummary.of(self.model.config).split_sentences:
            reading = {"split_sentences": True} | reading
        options = self._read_options(reading)
        data = open_data(data, options, self.model.config.is_encoder_decoder)  # its train split may be read too
        table, known = self.read(data, **reading), self.training_hashes()
        if table.skipped:
            say(f"Skipped in {table.name}: {table.skipped_note()}.")
        dataset = eval_dataset_from(table, self.model, self.processor, cache_dir, known, keep_training_texts)

        from ..baselines.comparison import baseline_figures  # slow to import
        from ..baselines.training_data import find_training_texts

        beside, sample, is_asked_for = {}, None, baselines or baseline_data is not None
        likely = data if dataset.trained_on or data.has("train") else None  # a pipe cannot be read twice
        try:
            train = find_training_texts(self.model, baseline_data, likely, options, known)
            sample = train.sample(self.model, self.processor, dataset, cache_dir)
        except InputError:  # it has moved or changed
            if is_asked_for:
                raise
            say("The training data was not found or is unfit, so some jobs lack baselines. `baseline_data` names it.")
        if is_asked_for and self.evaluator.has_baselines:
            beside = baseline_figures(self.model, self.tokenizer, dataset, train, seed)
        config = EvalConfig(samples, num_beams=num_beams, seed=seed)
        output = self.evaluator(self.model, self.processor, config, known, sample).evaluate(dataset)
        if beside:
            output.figures["protocol"] += f"; baselines fitted to {beside.pop('baseline_texts')}"
        output.figures |= beside
        return output

    def training_hashes(self) -> TrainingHashes:
        """Of the texts that the model is known to have been trained on."""
        return TrainingHashes.of(self.model)


class LanguageModel(TrainedModel):
    """The decoder on its own."""

    task = "lm"
    model_class: ClassVar[type[TextModel]] = CausalLM
    evaluator = LanguageModelEvaluator

    def sample(self, n: int = 10, *, seed: int | None = None, temperature: float | None = None) -> list[str]:
        """New texts.

        Args:
            n: How many.
            seed: The same one gives the same texts.
            temperature: By default the saved one. At 0 the likeliest word is always taken.

        Example:
            >>> len(lm.sample(3, seed=0))
            3
        """
        check_count("n", n, minimum=0, maximum=MAX_SAMPLES)
        options = {} if temperature is None else generation_kwargs(1, temperature)
        return sample_texts(self.model, self.tokenizer, n, options | {"generator": generator_for(seed)})
