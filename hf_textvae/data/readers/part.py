"""What a layout makes of a file or a folder."""

from collections.abc import Callable, Iterator
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path

from .lines import Record


@dataclass
class Part:
    """One split, or the whole of undivided data."""

    name: str  # for messages
    read: Callable[[], Iterator[Record]]
    file: Path | None = None  # the images that it names are looked for from here
    _: KW_ONLY
    image_folder: Path | None = None  # if it is the captions of that folder's images, all of them
    shares_its_file: bool = False  # with other splits; its own rows are those of the images in its folder
    columns: dict[str, str] = field(default_factory=dict)  # the column options that the layout settles


type Splits = dict[str, Found]  # under the names that the data gives them
type Found = Part | Splits | Path  # a path is opened in its turn
