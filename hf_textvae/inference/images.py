"""Images made ready for a captioner. A frozen encoder's features are computed once and kept on disk."""

import hashlib
import os
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..data.image_folder import content_hash
from ..data.tokens import ImageRows, chunked
from ..progress import Progress

IMAGES_AT_ONCE = 8


def default_cache_dir() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "hf_textvae"


class FeatureCache:
    """One file for each image, named by its bytes, in a folder named by all else that the features depend on."""

    def __init__(self, root: str | Path | None, model: Any, processor: Any) -> None:
        # A test card through the real preprocessing, so that a change to that code changes the key too.
        pixels = processor.image_processor(np.indices((37, 53, 3), np.uint8).prod(0, np.uint8), return_tensors="np")
        key = hashlib.sha256(np.ascontiguousarray(pixels["pixel_values"]).tobytes())
        settings = model.config.encoder.to_dict()
        passing = ("transformers_version", "_name_or_path", "architectures", "dtype")
        key.update(
            repr([model.config.grid_size, sorted(item for item in settings.items() if item[0] not in passing)]).encode()
        )
        for name, weight in sorted(model.encoder.state_dict().items()):
            if not name.startswith("pooler."):  # unused, and random when the checkpoint has none
                key.update(weight.cpu().flatten().view(torch.uint8).numpy().tobytes())
        self.folder = Path(root or default_cache_dir()).expanduser() / "features" / key.hexdigest()[:24]
        self.folder.mkdir(parents=True, exist_ok=True)

    def file_for(self, image: str) -> Path:
        return self.folder / f"{content_hash(image)}.npy"

    @staticmethod
    def load(file: Path) -> np.ndarray | None:
        try:
            return np.load(file)
        except (OSError, ValueError, EOFError):  # absent or damaged; either way it is computed again
            return None

    def store(self, file: Path, features: np.ndarray) -> None:
        with tempfile.NamedTemporaryFile(dir=self.folder, suffix=".part", delete=False) as part:
            np.save(part, features)
        os.replace(part.name, file)


@torch.no_grad()
def _compute(model: Any, processor: Any, images: Sequence[Any]) -> np.ndarray:
    pixels = processor.pixel_values(images)
    if not model.config.encoder_is_frozen:
        return pixels.numpy()
    return model.image_features(pixels.to(model.device)).float().cpu().numpy()


def prepare_images(
    model: Any,
    processor: Any,
    images: Sequence[Any],
    cache: FeatureCache | None = None,
    on_estimate: Callable[[float], None] | None = None,
) -> ImageRows:
    """Features for a frozen encoder, pixels for one that trains, in a memory-mapped temporary file.

    `on_estimate` is told early how many more seconds this will take, and may raise.
    """
    array: np.ndarray | None = None

    def put(row: int, values: np.ndarray) -> None:
        nonlocal array
        if array is None:
            with tempfile.TemporaryFile() as file:
                array = np.memmap(file, np.float32, "w+", shape=(len(images), *values.shape))
        array[row] = values

    files = [cache.file_for(image) for image in images] if cache else []
    missing = []
    for row in range(len(images)):
        if cache and (stored := cache.load(files[row])) is not None:
            put(row, stored)
        else:
            missing.append(row)

    quickest = np.inf
    with Progress("Reading images", len(missing)) as progress:
        for number, rows in enumerate(chunked(missing, IMAGES_AT_ONCE)):
            started = time.monotonic()
            for row, values in zip(rows, _compute(model, processor, [images[row] for row in rows]), strict=True):
                put(row, values)
                if cache:
                    cache.store(files[row], values)
            progress.advance(len(rows))
            quickest = min(quickest, (time.monotonic() - started) / len(rows))
            if on_estimate and number == 2:
                on_estimate(quickest * (len(missing) - progress.done))
    assert array is not None
    return ImageRows("features" if model.config.encoder_is_frozen else "pixel_values", array, np.arange(len(images)))
