"""The releases of Transformers that this code is right on. Under earlier ones it would load, and write wrong text."""

import transformers

TRANSFORMERS_VERSIONS = ">=5.27,<6"

if not (5, 27) <= tuple(map(int, transformers.__version__.split(".")[:2])) < (6, 0):
    raise ImportError(
        f"This model's code needs transformers{TRANSFORMERS_VERSIONS}, and {transformers.__version__} is installed. "
        f'Run: pip install "transformers{TRANSFORMERS_VERSIONS}"'
    )
