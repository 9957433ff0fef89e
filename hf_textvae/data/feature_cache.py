"""A frozen encoder's features, kept on disk and shared between runs."""

import hashlib
import os
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from ..modeling.composite import EncoderDecoderBase
from ..modeling.processing import Processor
from .readers.image_folder import content_hash


def default_cache_dir() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "hf_textvae"


def scratch_array(*shape: int) -> np.ndarray:
    """In a memory-mapped temporary file."""
    with tempfile.TemporaryFile() as file:
        return np.memmap(file, np.float32, "w+", shape=shape)


def hash_weights(key: Any, weights: dict[str, torch.Tensor]) -> None:
    for name, weight in sorted(weights.items()):
        if not name.startswith("pooler."):  # unused, and random when the checkpoint has none
            key.update(weight.cpu().flatten().view(torch.uint8).numpy().tobytes())


class FeatureCache:
    """Files named by their input, in a folder named by all else that the features depend on."""

    def __init__(self, root: str | Path | None, model: EncoderDecoderBase, processor: Processor) -> None:
        assert model.frozen_encoder is not None
        key, pooling = hashlib.sha256(), model.config.model_type
        if model.config.reads_images:
            # A test card through the real preprocessing, so that a change to that code changes the key too.
            card = np.indices((37, 53, 3), np.uint8).prod(0, np.uint8)
            deep = card[..., 0].astype(np.uint16) * 16
            pixels = processor.pixel_values([Image.fromarray(card), Image.fromarray(deep)]).numpy()
            key, pooling = hashlib.sha256(np.ascontiguousarray(pixels).tobytes()), model.config.grid_size
        if getattr(model.config, "meaning_size", 0):
            key.update(model.sentence_tokenizer.content.cpu().numpy().tobytes())
        settings = model.frozen_encoder.config.to_dict()
        passing = ("transformers_version", "_name_or_path", "architectures", "dtype")
        key.update(repr([pooling, sorted(item for item in settings.items() if item[0] not in passing)]).encode())
        hash_weights(key, model.frozen_encoder.state_dict())
        self.folder = Path(root or default_cache_dir()).expanduser() / "features" / key.hexdigest()[:24]
        self.folder.mkdir(parents=True, exist_ok=True)

    def file_for(self, source: str | np.ndarray) -> Path:
        """For the path of an image, or the tokens or hashes of some texts."""
        name = hashlib.sha256(source.tobytes()).hexdigest() if isinstance(source, np.ndarray) else content_hash(source)
        return self.folder / f"{name}.npy"

    @staticmethod
    def load(file: Path) -> np.ndarray | None:
        try:
            return np.load(file)
        except OSError, ValueError, EOFError:  # absent or damaged; either way it is computed again
            return None

    def store(self, file: Path, features: np.ndarray) -> None:
        with tempfile.NamedTemporaryFile(dir=self.folder, suffix=".part", delete=False) as part:
            np.save(part, features)
        os.replace(part.name, file)
