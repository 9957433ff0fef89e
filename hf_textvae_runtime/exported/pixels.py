"""Pictures as an encoder takes them, without Transformers' image processor."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..pictures import open_picture


@dataclass
class PixelFormat:
    height: int
    width: int
    resample: int  # one of Pillow's filters
    rescale_factor: float
    mean: list[float]
    deviation: list[float]

    def pixel_values(self, picture: Any) -> np.ndarray:
        """[1, channels, height, width], from a path or a PIL image."""
        resized = open_picture(picture, self.height).resize((self.width, self.height), self.resample)
        values = (np.asarray(resized) * self.rescale_factor - self.mean) / self.deviation
        return values.transpose(2, 0, 1)[None].astype(np.float32, order="C")
