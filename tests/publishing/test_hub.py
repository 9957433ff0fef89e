import ast
import json
import re
import shlex
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
import torch
from huggingface_hub import ModelCard
from PIL import Image
from safetensors.torch import load_file
from transformers import AutoModel

import hf_textvae
from hf_textvae import InputError, PushError, TextVAE
from hf_textvae.baselines import build_ngram
from hf_textvae.modeling.checkpoint_code import checkpoint_code
from tests.fake_hub import TOKEN, Repo
from tests.helpers import TINY, pairs, random_vae, texts, write_jsonl, write_lines

FILES = {
    "README.md",
    "config.json",
    "generation_config.json",
    "model.safetensors",
    "modeling_textvae.py",
    "tokenizer.json",
    "tokenizer_config.json",
}


def test_pushed_models_run_without_the_package(hub, textvae, request, scenes, tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.open(scenes / "test" / "005.png").save("photo.jpg")
    jobs, expected = {"me/vae": "the soup", "me/captioner": "photo.jpg", "me/translator": "1 2 3", "me/lm": "the"}, {}
    parts = {"encoder": tiny("bert"), "decoder": tiny("gpt2"), "decoder_tuning": "lora", "steps": 3, "quiet": True}
    folders = {
        "me/joined": hf_textvae.train(texts(60), tmp_path / "a", meaning_size=0, **parts).out,
        "me/meaning": hf_textvae.train(texts(60), tmp_path / "f", encoder=tiny("bert"), steps=3, **TINY).out,
        "me/joined-translator": hf_textvae.train(pairs(99), tmp_path / "b", task="caption", **parts).out,
        "me/t5": hf_textvae.train(
            [(text, text) for text in texts(60)], tmp_path / "g", task="caption", init=tiny("flan-t5"), steps=3
        ).out,
        "me/tuned": hf_textvae.train(texts(60), tmp_path / "c", task="lm", **parts | {"encoder": None}).out,
        "me/lstm": hf_textvae.train(texts(60), tmp_path / "d", mixer="lstm", encoder_mixer="gru", steps=3, **TINY).out,
        "me/ngram": build_ngram(texts(60), tmp_path / "e").out,
    }
    jobs |= dict.fromkeys(folders, "the soup")
    for repo, inputs in jobs.items():
        textvae("push", folders.get(repo) or request.getfixturevalue(f"{repo[3:]}_folder"), repo)
        loaded = hf_textvae.load(repo)  # with the package, no trust flag
        expected[repo] = [
            loaded.model.generate(
                **loaded.processor(inputs, return_tensors="pt"), do_sample=False, num_beams=2
            ).tolist()
        ] * 2
    expected["pipeline"] = hf_textvae.load("me/captioner").caption("photo.jpg")[0]
    script = Path(__file__).with_name("without_package.py")
    child = subprocess.run(
        [sys.executable, script, json.dumps(jobs)], capture_output=True, text=True, stdin=subprocess.DEVNULL
    )
    assert child.returncode == 0, child.stderr
    assert json.loads(child.stdout.splitlines()[-1]) == expected
    assert type(hf_textvae.load("vae").model) is hf_textvae.TextVAEModel  # as saved again from there


def test_the_portable_code_defines_each_name_once_and_needs_no_more_than_it_may():
    tree = ast.parse(checkpoint_code("textvae"))
    names = [node.name for node in tree.body if isinstance(node, ast.FunctionDef | ast.ClassDef)]
    names += [target.id for node in tree.body if isinstance(node, ast.Assign) for target in node.targets]
    assert Counter(names).most_common(1)[0][1] == 1
    imports = [node for node in tree.body if isinstance(node, ast.Import | ast.ImportFrom)]
    packages = {getattr(node, "module", node.names[0].name).split(".")[0] for node in imports}
    assert packages - sys.stdlib_module_names == {
        "torch",
        "transformers",
        "huggingface_hub",
        "numpy",
        "tokenizers",
        "safetensors",
        "filelock",  # which torch and huggingface_hub both need
    }


def test_nothing_private_is_sent(hub, tmp_path):
    marker = "my secret is under the blue flowerpot"
    data = write_lines(tmp_path / "private-diary.txt", [f"{marker} {number}" for number in range(30)])
    model = hf_textvae.train(data, tmp_path / "private-model", steps=30, **TINY).out
    (model / "notes.txt").write_text(marker)
    assert marker in (model / "run" / "report.html").read_text()
    TextVAE.from_pretrained(model).push_to_hub("me/a", token=TOKEN)
    files = hub.repos["me/a"].files()
    assert set(files) == FILES and hub.repos["me/a"].private
    assert not [
        name
        for name, content in files.items()
        for secret in (marker, str(tmp_path), "private-", TOKEN)
        if secret.encode() in content
    ]


def test_public_repositories_need_to_be_asked_for(hub, textvae, lm_folder):
    hub.repos["me/open"], hub.repos["me/closed"] = Repo(private=False), Repo(private=True)
    assert "--public" in textvae("push", lm_folder, "me/open", status=2).err
    assert "is private" in textvae("push", lm_folder, "me/closed", "--public", status=2).err
    assert not hub.repos["me/open"].files() and not hub.repos["me/closed"].files()
    for repo in ("me/open", "me/new"):
        textvae("push", lm_folder, repo, "--public")
        assert set(hub.repos[repo].files()) == FILES and not hub.repos[repo].private


def test_a_dry_run_sends_nothing_and_counts_copies(hub, textvae, vae_folder):
    printed = textvae("push", vae_folder, "me/a", "--dry-run").out
    assert all(name in printed for name in FILES) and re.search(r"[1-9]\d* of 500 samples copy", printed)
    assert not hub.requests


def test_revisions_and_tags(hub, textvae, lm_folder):
    textvae("push", lm_folder, "a", "--revision", "trial", "--tag", "v1")
    repo = hub.repos["me/a"]
    assert set(repo.files("trial")) == set(repo.files("v1")) == FILES and not repo.files()
    assert "tag 'v1' already" in textvae("push", lm_folder, "me/a", "--tag", "v1", status=2).err
    AutoModel.from_pretrained("me/a", revision="v1").push_to_hub("me/b")
    assert hub.repos["me/b"].files()["tokenizer.json"] == repo.files("v1")["tokenizer.json"]


def test_a_bare_model_takes_its_companions_from_its_checkpoint_or_refuses(
    hub, vae, vae_folder, captioner_folder, tmp_path
):
    folder = shutil.copytree(vae_folder, tmp_path / "model")
    (folder / "README.md").write_text("My own words on OWNER/NAME.")
    (captioner := AutoModel.from_pretrained(captioner_folder)).push_to_hub("me/a")
    assert set(hub.repos["me/a"].files()) == FILES | {"processor_config.json", captioner.config.confidence["file"]}
    for model in (AutoModel.from_pretrained(folder), TextVAE.from_pretrained(folder)):
        model.push_to_hub("me/a")
        assert set(hub.repos["me/a"].files()) == FILES | set(vae.model.config.attachments)
        assert hub.repos["me/a"].files()["README.md"] == b"My own words on me/a."
    with pytest.raises(InputError, match="`tokenizer=`"):
        random_vae().push_to_hub("me/b")
    with pytest.raises(InputError, match="`card=`"):
        random_vae(len(vae.tokenizer)).push_to_hub("me/b", tokenizer=vae.tokenizer)
    assert "me/b" not in hub.repos
    random_vae(len(vae.tokenizer)).push_to_hub("me/b", tokenizer=vae.tokenizer, card="# Mine")
    assert set(hub.repos["me/b"].files()) == FILES


@pytest.mark.parametrize(
    ("failures", "message"),
    [
        ({"/": 401}, "refused your token"),
        ({"/commit/": 403}, "refused your token"),
        ({"/commit/": 500}, "error 500"),
        ({"/commit/": "drop"}, "connection"),
    ],
)
def test_a_failed_push_is_explained_and_leaves_no_half_model(hub, lm_folder, failures, message, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda seconds: None)  # between the client's own retries
    before = {path: path.read_bytes() for path in lm_folder.rglob("*") if path.is_file()}
    hub.failures = failures
    with pytest.raises(PushError, match=message):
        hf_textvae.load(lm_folder).push_to_hub("me/a")
    assert not any(repo.files() for repo in hub.repos.values())
    assert {path: path.read_bytes() for path in lm_folder.rglob("*") if path.is_file()} == before


def test_the_card_states_the_run_and_its_command_repeats_it(textvae, tmp_path):
    column = "my ``` 'text' $(x)"
    data = write_jsonl(tmp_path / "a.jsonl", [{column: text, "other": text} for text in texts(100)])
    result = hf_textvae.train(data, tmp_path / "first", epochs=2, text_column=column, license="mit", seed=3, **TINY)
    card = ModelCard.load(result.out / "README.md")
    assert (card.data.license, card.data.language) == ("mit", None)
    results = {item.metric_type: item for item in card.data.eval_results}
    assert results["kl"].metric_value == pytest.approx(result.figures["kl"], abs=1e-4)
    assert (
        results["nll"].metric_config == result.figures["protocol"]
        and f"Verdict: {result.figures['verdict']}" in card.text
    )
    command = re.search(r"````bash\n(.*)\n````", card.text, re.DOTALL)[1]
    places = {"DATA": data, "DIR": tmp_path / "second"}
    textvae(*(places.get(word, word) for word in shlex.split(command.replace("\\\n", ""))[1:]))
    torch.testing.assert_close(
        *(load_file(tmp_path / name / "model.safetensors") for name in ("first", "second")), rtol=0, atol=0
    )


def test_saving_over_another_model_replaces_its_card_but_not_a_projects_readme(vae, lm_folder, tmp_path):
    vae.save_pretrained(other := shutil.copytree(lm_folder, tmp_path / "other"))
    assert "# Text VAE" in (other / "README.md").read_text()
    (tmp_path / "README.md").write_text("My project")
    vae.save_pretrained(tmp_path)
    assert (tmp_path / "README.md").read_text() == "My project"


def test_a_card_that_cannot_be_fetched_is_not_replaced(hub, lm_folder):
    hf_textvae.load(lm_folder).push_to_hub("me/a")
    loaded, hub.failures = hf_textvae.load("me/a"), {"/README.md": 403}
    with pytest.raises(PushError, match="README.md could not be fetched"):
        loaded.push_to_hub("me/a")


def test_an_evaluation_is_added_to_the_card_and_user_text_stays_text(textvae, tmp_path):
    note = "# <script>x</script> [a](b)\n\n## Training"
    model = hf_textvae.train(texts(200), tmp_path / "model", task="lm", steps=3, card_note=note, **TINY).out
    card = model / "README.md"
    card.write_text(card.read_text() + "\nMy own words.\n")
    for seed in (1, 2):
        data = write_lines(tmp_path / "test.txt", texts(20, seed))
        figures = json.loads(textvae("evaluate", model, data, "--json", "--add-to-card", "My <b>test</b>").out)
    loaded = ModelCard.load(card)
    results = {
        result.metric_type: result for result in loaded.data.eval_results if result.dataset_name == "My <b>test</b>"
    }
    assert results["nll"].metric_value == pytest.approx(figures["nll"], abs=1e-3)
    assert len(loaded.data.eval_results) == 2 * len(results)
    titles = ["Verdict:", "Use", "Results", "Results on My \\<b\\>test\\</b\\>", "Training", "Limits"]
    assert re.findall(r"^## (Verdict:|.*)", loaded.text, re.MULTILINE) == titles
    assert "\\# \\<script\\>x\\</script\\> \\[a\\](b)" in loaded.text and loaded.text.endswith("My own words.\n")
