"""A trained autoencoder: arrays in, arrays out."""

import os
from pathlib import Path
from typing import Any, Self

import numpy as np

from ..data.readers.arrays import Arrays, read_arrays
from ..data.writing import check_target, new_file
from ..evaluation.arrays import apply, measure_arrays
from ..inference.loading import load_model
from ..modeling.autoencoder import ArrayAutoencoder
from ..modeling.errors import InputError
from ..training.run_folder import read_history


class Autoencoder:
    """A trained autoencoder for arrays."""

    task = "arrays"

    def __init__(self, model: ArrayAutoencoder, processor: None = None) -> None:
        self.model = model.eval()

    @classmethod
    def from_pretrained(cls, name: str | os.PathLike[str], device: Any = None, **hub: Any) -> Self:
        """Open a saved one.

        Args:
            name, device, hub: As for `load`.

        Example:
            >>> autoencoder = Autoencoder.from_pretrained("runs/arrays")
        """
        return cls(*load_model(name, ArrayAutoencoder, device, **hub))

    def embed(self, data: Any) -> np.ndarray:
        """The code of each row.

        Args:
            data: An array [rows, ...], a .npy file, or a .npz file whose test split is read.

        Example:
            >>> autoencoder.embed(np.eye(8)).shape
            (8, 3)
        """
        return apply(self.model, self.model.encode, self._read(data).values)

    def decode(self, codes: Any) -> np.ndarray:
        """The row of each code. Pixels come back from 0 to 1.

        Args:
            codes: From `embed`.

        Example:
            >>> rows = autoencoder.decode(np.zeros((2, 3)))
        """
        return apply(self.model, self.model.decode, self._read(codes, [self.model.config.latent_size]).values)

    def reconstruct(self, data: Any) -> np.ndarray:
        """Each row, decoded from its own code.

        Args:
            data: As for `embed`.

        Example:
            >>> rows = autoencoder.reconstruct(np.eye(8))
        """
        return self.decode(self.embed(data))

    def evaluate(self, data: Any) -> dict[str, Any]:
        """Squared errors, each beside that of PCA.

        Args:
            data: As for `embed`.

        Example:
            >>> error = autoencoder.evaluate(np.eye(8))["squared_error"]
        """
        return measure_arrays(self.model, self._read(data, min_rows=2).values)

    def report(self, data: Any, out: str | os.PathLike[str], *, overwrite: bool = False) -> dict[str, Any]:
        """Write the evaluation, with maps and pictures, as one HTML file, and return its figures.

        Args:
            data: As for `embed`.
            out: The file.
            overwrite: Replace it if it exists.

        Example:
            >>> figures = autoencoder.report(np.eye(8), "arrays.html")
        """
        from ..publishing.array_report import render_array_report

        check_target(Path(out), overwrite)
        arrays = self._read(data, min_rows=2)
        figures = measure_arrays(self.model, arrays.values)
        with new_file(Path(out), overwrite) as file:
            file.write(render_array_report(self.model, arrays, figures, read_history(self.model)))
        return figures

    def _read(self, data: Any, shape: list[int] | None = None, min_rows: int = 1) -> Arrays:
        arrays, wanted = read_arrays(data, "test"), shape or list(self.model.config.shape)
        if list(arrays.values.shape[1:]) != wanted or len(arrays) < min_rows:
            raise InputError(
                f"This takes {min_rows} or more rows of shape {wanted}, "
                f"and the array has shape {list(arrays.values.shape)}."
            )
        if shape is None and self.model.config.bounded:
            if arrays.look_like_pixels or (arrays.were_bytes and self.model.config.from_bytes):
                arrays.values /= 255
            if arrays.values.max() > 16:  # far beyond any noise
                raise InputError("This model learnt values from 0 to 1, and these are larger. Give pixels as uint8.")
        return arrays
