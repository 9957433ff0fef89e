"""The releases of Transformers that this code is right on. Under earlier ones it would load, and write wrong text."""

import transformers


def _checked_versions(first: tuple[int, int], next_major: int) -> str:
    wanted = f">={first[0]}.{first[1]},<{next_major}"
    if not first <= tuple(map(int, transformers.__version__.split(".")[:2])) < (next_major, 0):
        raise ImportError(
            f"This model's code needs transformers{wanted}, and {transformers.__version__} is installed. "
            f'Run: pip install "transformers{wanted}"'
        )
    return wanted


TRANSFORMERS_VERSIONS = _checked_versions((5, 27), 6)
