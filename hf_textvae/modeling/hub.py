"""Publishing a whole model in one commit: private unless asked, and only the files on a list."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from huggingface_hub import HfApi, hf_hub_download
from huggingface_hub.errors import HfHubHTTPError, RemoteEntryNotFoundError, RepositoryNotFoundError

from .errors import InputError
from .portable import MODULE

CARD = "README.md"
CARD_MODEL_ID = "OWNER/NAME"  # stands in the card's snippets until the model has an address
ENCODER_TOKENIZER_FILES = ("encoder_tokenizer/tokenizer.json", "encoder_tokenizer/tokenizer_config.json")
TOKENIZER_FILES = ("tokenizer.json", "tokenizer_config.json", "processor_config.json", *ENCODER_TOKENIZER_FILES)
ALLOWED_FILES = ("config.json", "generation_config.json", "model.safetensors", f"{MODULE}.py", CARD, *TOKENIZER_FILES)


class PushError(OSError):
    """The Hub refused, failed or could not be reached."""


def checkpoint_file(model: Any, name: str) -> str | None:
    """A file of the checkpoint that the model was loaded from."""
    origin = model.name_or_path
    if not origin:
        return None
    if os.path.isdir(origin):
        path = os.path.join(origin, model.hub_origin.get("subfolder", ""), name)
        return path if os.path.isfile(path) else None
    if os.path.isabs(origin):  # a folder that is gone
        return None
    try:
        return str(hf_hub_download(origin, name, **model.hub_origin))
    except RemoteEntryNotFoundError:
        return None
    except Exception as error:  # going on without it could replace an edited card
        raise PushError(f"{name} could not be fetched from {origin}, where the model came from: {error}") from error


@contextmanager
def staged(model: Any, repo_id: str, tokenizer: Any = None, card: str | bytes | Path | None = None) -> Iterator[Path]:
    """A temporary folder with exactly what a push sends. `card` is Markdown text or a `Path`."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        model.save_pretrained(folder)
        if tokenizer is not None:
            tokenizer.save_pretrained(folder)
        for file in TOKENIZER_FILES if tokenizer is None else ():
            if source := checkpoint_file(model, file):
                (folder / file).parent.mkdir(exist_ok=True)
                shutil.copyfile(source, folder / file)
        needed = ["tokenizer.json"] + ["processor_config.json"] * getattr(model.config, "reads_images", False)
        needed += ENCODER_TOKENIZER_FILES * getattr(model.config, "encoder_has_tokenizer", False)
        if not all((folder / name).exists() for name in needed):
            raise InputError(
                "This model has no checkpoint to take its tokenizer or processor from. Pass it as `tokenizer=`."
            )
        if card is None and (source := checkpoint_file(model, CARD)):
            card = Path(source)
        if card is None:
            raise InputError(
                "This model has no checkpoint to take its card from. Pass the Markdown, or a Path to it, as `card=`."
            )
        text = card.read_bytes() if isinstance(card, Path) else card.encode() if isinstance(card, str) else card
        (folder / CARD).write_bytes(text.replace(CARD_MODEL_ID.encode(), repo_id.encode()))
        for path in list(folder.rglob("*")):
            if path.is_file() and path.relative_to(folder).as_posix() not in ALLOWED_FILES:
                path.unlink()
        yield folder


def push(
    model: Any,
    repo_id: str,
    *,
    tokenizer: Any = None,
    card: str | bytes | Path | None = None,
    private: bool | None = None,
    revision: str | None = None,
    tag: str | None = None,
    token: str | bool | None = None,
    commit_message: str = "Upload model",
) -> str:
    """Returns the commit's address. An existing public repository is written to only with `private=False`."""
    api, public = HfApi(token=token), private is False
    with _explained(repo_id, "Nothing was published"):
        repo_id = repo_id if "/" in repo_id else f"{api.whoami()['name']}/{repo_id}"
    with staged(model, repo_id, tokenizer, card) as folder, _explained(repo_id, "Nothing was published"):
        try:
            is_private = api.model_info(repo_id).private
        except RepositoryNotFoundError:
            is_private = not public
            api.create_repo(repo_id, private=is_private)
        if not is_private and not public:
            raise InputError(f"{repo_id} is public. To write to it, pass --public (in Python, private=False).")
        if is_private and public:
            raise InputError(
                f"{repo_id} is private, and a push does not change that. Make it public on the Hub, "
                "or leave out --public."
            )
        if tag and tag in [ref.name for ref in api.list_repo_refs(repo_id).tags]:
            raise InputError(f"{repo_id} has the tag {tag!r} already. Choose another.")
        if revision not in (None, "main"):
            api.create_branch(repo_id, branch=str(revision), exist_ok=True)
        # Listed files that this model lacks are deleted, or an earlier model's processor would be loaded with it.
        commit = api.upload_folder(
            repo_id=repo_id,
            folder_path=folder,
            revision=revision,
            commit_message=commit_message,
            delete_patterns=list(ALLOWED_FILES),
        )
    if tag:
        with _explained(repo_id, f"The model was published, but without the tag {tag!r}"):
            api.create_tag(repo_id, tag=tag, revision=commit.oid)
    return str(commit.commit_url)


@contextmanager
def _explained(repo_id: str, outcome: str) -> Iterator[None]:
    try:
        yield
    except (InputError, PushError):
        raise
    except HfHubHTTPError as error:
        status = error.response.status_code
        if status in (401, 403):
            cause = f"The Hub refused your token for {repo_id}. Run `hf auth login` with a token that can write there."
        else:
            cause = f"The Hub answered with error {status} ({error.server_message or 'no reason given'})."
            cause += " Try again later." if status >= 500 else ""
        raise PushError(f"{cause} {outcome}; the local model is unchanged.") from error
    except Exception as error:  # the HTTP client's own errors share no base with OSError
        raise PushError(
            f"The push to {repo_id} failed, and the connection may be at fault: {error} {outcome}; "
            "the local model is unchanged."
        ) from error
