"""Which image encoder a captioner gets unasked."""

from ..modeling.pretrained import ROLES
from ..progress import say

FOR_MANY = ROLES["image encoder"][1]
FOR_FEW = "laion/CLIP-ViT-B-32-laion2B-s34B-b79K"  # it has learnt already what captions speak of
FEW_IMAGES = 2000


def default_for(images: int) -> str:
    if images >= FEW_IMAGES:
        return FOR_MANY
    say(f"Images are few, so {FOR_FEW} (600 MB) reads them. `encoder='{FOR_MANY}'` is 90 MB.")
    return FOR_FEW
