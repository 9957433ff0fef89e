"""The ways in which data sets are published, one a file.

A layout is given a path, the options, and whether each text needs a source. It returns what it finds there, or None if
the path is not of its kind. The first to find something is taken; a file that none takes is read by its suffix.
"""

from collections.abc import Callable
from pathlib import Path

from hf_textvae_options import ReadOptions

from ..part import Found
from .caption_table import open_caption_table, open_metadata_folder
from .captions_beside import open_captions_beside
from .class_folders import open_class_folders
from .coco import open_coco
from .flickr8k import open_flickr8k
from .flickr30k import open_flickr30k
from .hub_folder import open_hub_folder
from .karpathy import open_karpathy
from .parallel import open_parallel
from .saved_dataset import open_saved_dataset
from .split_folder import open_plain_split_folder, open_split_folder
from .split_sheets import open_split_sheets
from .table_folder import open_table_folder

LAYOUTS: list[Callable[[Path, ReadOptions, bool], Found | None]] = [
    open_saved_dataset,
    open_plain_split_folder,
    open_coco,
    open_metadata_folder,
    open_captions_beside,
    open_karpathy,
    open_flickr8k,
    open_flickr30k,
    open_caption_table,
    open_class_folders,
    open_split_folder,
    open_parallel,
    open_hub_folder,
    open_table_folder,
    open_split_sheets,
]
