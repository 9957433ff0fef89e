"""A folder of images, with a .txt file of captions beside each."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from hf_textvae_options import ReadOptions

from ..image_folder import CAPTION_COLUMNS, caption_row, images_in
from ..lines import Record, read_lines
from ..part import Part


def open_captions_beside(path: Path, options: ReadOptions, paired: bool) -> Part | None:
    pairs = [
        (image, beside)
        for image in (images_in(path) if path.is_dir() else [])
        for beside in (image.with_suffix(".txt"), image.with_name(f"{image.name}.txt"))
        if beside.is_file()
    ]
    if not pairs:
        return None
    return Part(str(path), partial(_read, pairs, options), image_folder=path, columns=CAPTION_COLUMNS)


def _read(pairs: list[tuple[Path, Path]], options: ReadOptions) -> Iterator[Record]:
    for number, (image, beside) in enumerate(pairs, 1):
        yield number, caption_row(image, [line for line in read_lines(beside, options.encoding) if line.strip()])
