"""A command says so if its model is poor at its job."""

import json
from argparse import Namespace
from pathlib import Path
from typing import Any

from hf_textvae_runtime.exported.manifest import Manifest, is_exported

JOB_OF_COMMAND = {name: name for name in ("reconstruct", "sample", "outliers", "augment", "edit", "caption")}
JOB_OF_COMMAND |= dict.fromkeys(("decode", "interpolate", "analogy", "walk"), "reconstruct")
JOB_OF_COMMAND |= {"similar": "search", "cluster": "search", "grow": "augment"}


def poor_job_note(args: Namespace) -> str | None:
    """After the command has run, so its model is known to load, and one from the Hub has been downloaded."""
    if (name := JOB_OF_COMMAND.get(args.command)) is None:
        return None
    job = _job(name, args)
    return f"This model is graded poor at '{name}'. {job['summary']}" if job.get("grade") == "poor" else None


def _job(name: str, args: Namespace) -> dict[str, Any]:
    if is_exported(args.model):
        return dict(Manifest.read(Path(args.model).expanduser()).jobs.get(name, {}))
    config = _saved_config(args.model)
    if name == "edit":  # which may have been fitted after the run
        from hf_textvae.evaluation.jobs.edit import edit_job

        attributes = config.get("attributes") or {}
        return edit_job(attributes.get(args.attribute) or next(iter(attributes.values()), {})).record()
    figures = (config.get("training_summary") or {}).get("held_out") or {}
    return dict(figures.get("jobs", {}).get(name, {}))


def _saved_config(model: str) -> dict[str, Any]:
    file: Any = Path(model, "config.json").expanduser()
    if not file.parent.is_dir():
        from huggingface_hub import try_to_load_from_cache

        file = try_to_load_from_cache(model, "config.json")
    return dict(json.loads(Path(file).read_bytes())) if isinstance(file, str | Path) and Path(file).is_file() else {}
