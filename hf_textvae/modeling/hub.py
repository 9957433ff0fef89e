"""Publishing a whole model in one commit: private unless asked, and only the files on a list."""

import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from huggingface_hub import HfApi
from huggingface_hub.errors import HfHubHTTPError, HFValidationError, RepositoryNotFoundError
from huggingface_hub.utils import build_hf_headers, get_session, hf_raise_for_status, validate_repo_id
from transformers import PreTrainedTokenizerFast

from .attachments import ATTACHMENT_GLOBS
from .auto import MODULE
from .card_files import CARD, CARD_MODEL_ID, checkpoint_file, inherited_card
from .errors import InputError, PushError
from .processing import Processor
from .provenance import Provenance, check_tokenizers

if TYPE_CHECKING:
    from .base import NativeModel

ENCODER_TOKENIZER_FILES = ("encoder_tokenizer/tokenizer.json", "encoder_tokenizer/tokenizer_config.json")
TOKENIZER_FILES = ("tokenizer.json", "tokenizer_config.json", "processor_config.json", *ENCODER_TOKENIZER_FILES)
ALLOWED_FILES = ("config.json", "generation_config.json", "model.safetensors", f"{MODULE}.py", CARD, *TOKENIZER_FILES)
PERSONAL_DATA = {"email": "an e-mail address", "phone": "a telephone number", "card": "a card number"}
_GIT_NAME = re.compile(r"(?![-./])(?!.*(?:\.\.|//|/\.|@\{))[^\x00-\x20\x7f~^:?*\[\\]+(?<![./])(?<!\.lock)")


def personal_data_in_words(counts: dict[str, int]) -> str:
    return ", ".join(f"{counts[kind]:,} with {name}" for kind, name in PERSONAL_DATA.items() if counts.get(kind))


def leak_risks(model: "NativeModel") -> list[str]:
    """Why this model is not to be made public unasked."""
    model.drop_stale_results()
    provenance, risks = Provenance.of(model.config), []
    if model.holds_training_text:
        risks.append("Its tables hold the training text outright.")
    if counts := personal_data_in_words(provenance.personal_data):
        risks.append(f"Its training texts include at least {counts}, which it can recite.")
    if not provenance.data_was_counted:
        risks.append("It has been trained on data that was never checked for addresses, telephone and card numbers.")
    return risks


def check_push(model: "NativeModel", repo_id: str, public: bool, allow_leaks: bool, *git_names: str | None) -> None:
    """All that can be checked without the network."""
    try:
        validate_repo_id(repo_id)
    except HFValidationError as error:
        raise InputError(f"{repo_id!r} cannot name a repository. Give owner/name. {error}") from error
    for name in git_names:
        if name is not None and not _GIT_NAME.fullmatch(name):
            raise InputError(f"{name!r} cannot name a branch or a tag. Use letters, digits, dots and hyphens.")
    if missing := sorted(set(model.config.attachments) - set(model.attached)):  # the push would delete the Hub's copy
        raise InputError(f"This model lacks its {missing[0]}. Copy the model again, or fit that part again.")
    if public and not allow_leaks and (risks := leak_risks(model)):
        redacting = "" if model.holds_training_text else "train it again with `redact=True`, "
        raise InputError(
            f"This model was not made public, and nothing was sent. {' '.join(risks)} Push it privately, {redacting}"
            "or if its training text may be read by anyone, pass `allow_leaks=True`."
        )


@contextmanager
def staged(
    model: "NativeModel", repo_id: str, tokenizer: Processor | None = None, card: str | bytes | Path | None = None
) -> Iterator[Path]:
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
        needed = ["tokenizer.json"] + ["processor_config.json"] * model.config.reads_images
        needed += ENCODER_TOKENIZER_FILES * model.config.encoder_has_tokenizer
        if not all((folder / name).exists() for name in needed):
            raise InputError(
                "This model has no checkpoint to take its tokenizer or processor from. Pass it as `tokenizer=`."
            )
        check_tokenizers(model.config, PreTrainedTokenizerFast.from_pretrained(folder), "this model")
        card = inherited_card(model) if card is None else card
        if card is None:
            raise InputError(
                "This model has no checkpoint to take its card from. Pass the Markdown, or a Path to it, as `card=`."
            )
        text = card.read_bytes() if isinstance(card, Path) else card.encode() if isinstance(card, str) else card
        (folder / CARD).write_bytes(text.replace(CARD_MODEL_ID.encode(), repo_id.encode()))
        for path in list(folder.rglob("*")):
            if path.is_file() and path.relative_to(folder).as_posix() not in (*ALLOWED_FILES, *model.attached):
                path.unlink()
        yield folder


def push(
    model: "NativeModel",
    repo_id: str,
    *,
    tokenizer: Processor | None = None,
    card: str | bytes | Path | None = None,
    private: bool | None = None,
    revision: str | None = None,
    tag: str | None = None,
    token: str | bool | None = None,
    commit_message: str = "Upload model",
    allow_leaks: bool = False,
) -> str:
    """Returns the commit's address. An existing public repository is written to only with `private=False`."""
    api, public = HfApi(token=token), private is False
    check_push(model, repo_id, public, allow_leaks, revision, tag)
    with _explained(repo_id, "Nothing was published"):
        repo_id = repo_id if "/" in repo_id else f"{api.whoami()['name']}/{repo_id}"
    with staged(model, repo_id, tokenizer, card) as folder, _explained(repo_id, "Nothing was published"):
        _check_card(api, folder / CARD, token)
        try:
            is_private = api.model_info(repo_id).private
        except RepositoryNotFoundError:
            is_private = not public
            api.create_repo(repo_id, private=is_private)
        if not is_private and not public:
            raise InputError(f"{repo_id} is public. To write to it, pass `private=False`.")
        if is_private and public:
            raise InputError(
                f"{repo_id} is private, and a push does not change that. Make it public on the Hub, "
                "or leave out `private=False`."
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
            delete_patterns=[*ALLOWED_FILES, *ATTACHMENT_GLOBS],
        )
    if tag:
        with _explained(repo_id, f"The model was published, but without the tag {tag!r}"):
            api.create_tag(repo_id, tag=tag, revision=commit.oid)
    return str(commit.commit_url)


def _check_card(api: HfApi, card: Path, token: str | bool | None) -> None:
    """An upload asks the Hub the same, but only once the repository has been made."""
    try:
        content = {"content": card.read_text("utf-8"), "repoType": "model"}
    except UnicodeDecodeError as error:
        raise InputError(f"The model's {CARD} is not UTF-8 text. Save it as that.") from error
    answer = get_session().post(
        f"{api.endpoint}/api/validate-yaml", json=content, headers=build_hf_headers(token=token)
    )
    if answer.status_code == 400:
        reasons = " ".join(str(problem.get("message")) for problem in answer.json().get("errors", []))
        raise InputError(
            f"The Hub does not accept the metadata at the top of the model's {CARD}, such as its license and language: "
            f"{reasons or answer.text} Mend it there. Nothing was created."
        )
    hf_raise_for_status(answer)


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
