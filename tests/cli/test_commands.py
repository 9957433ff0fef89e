import csv
import io
import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

from hf_textvae import Captioner, TextVAE
from hf_textvae.data.cells import as_cell
from tests.helpers import reviews, texts, write_jsonl, write_lines

TEXTS = texts(6, seed=2)


def read_csv(path):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def table(tmp_path):
    lines = [f"00{number};{text};=1+{number}" for number, text in enumerate(TEXTS)]
    return write_lines(tmp_path / "in.csv", ["id;Text;score", *lines])


def test_help_does_not_load_torch():
    code = "import sys; from hf_textvae_cli.main import main; main([]); assert 'torch' not in sys.modules"
    assert (
        "interpolate" in subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True).stdout
    )


def test_train_takes_recipe_options_as_flags_and_ends_with_the_next_command(textvae, tmp_path):
    data = write_lines(tmp_path / "my texts.txt", texts(100))
    printed = textvae("train", "--latent-size", 3, data, "--out", tmp_path / "m", "--steps", 2, "--tokenizer=words")
    assert (
        "reconstruct (main)" in printed.out
        and "Verdict: undertrained" in printed.out
        and "Read 100 texts" in printed.err
    )
    command = f"textvae train '{data}' --out {tmp_path}/m-2 --encoder scratch --minutes 5"
    assert printed.out.splitlines()[-1] == f"Try next: {command}"
    assert json.loads((tmp_path / "m" / "config.json").read_text())["latent_size"] == 3
    textvae("evaluate", tmp_path / "m", data, "--samples", 1, "--fail-unless-healthy", status=1)


def test_the_demo(textvae, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "runs" / "demo").mkdir(parents=True)
    printed = textvae("demo", "--minutes", 0.25).out
    assert all(part in printed for part in ("synthetic", "Samples", "Reconstructions", "An interpolation", "Verdict"))
    assert (tmp_path / "runs" / "demo-2" / "model.safetensors").exists()


def test_progress_is_a_bar_on_a_terminal_and_lines_elsewhere(monkeypatch, capsys):
    from hf_textvae import progress

    pty = pytest.importorskip("pty", reason="Windows has no such terminals", exc_type=ImportError)

    def show():
        with progress.Progress("Training", 1) as display:
            display.show(0.5, 75, "loss 2.00", ("[red]\x1b[2Jtext",))

    monkeypatch.setattr(progress, "SECONDS_BEFORE_SHOWING", 0)
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_LINES", 0)
    show()
    assert capsys.readouterr().err == "Training  50%  1:15 left  loss 2.00\n    [red]\\x1b[2Jtext\n"
    reader, writer = pty.openpty()
    with open(writer, "w", encoding="utf-8") as terminal, monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", terminal)
        patch.setattr(progress, "SECONDS_BETWEEN_FRAMES", 0)
        patch.setenv("TERM", "xterm")
        show()
        print("<over>", file=terminal, flush=True)
        sent = b""
        while b"<over>" not in sent:  # a terminal passes its bytes on in pieces
            sent += os.read(reader, 10_000)
    os.close(reader)
    drawn = sent.decode()
    assert "━" in drawn and "1:15 left" in drawn and "[red]\\x1b[2Jtext" in drawn


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train nothing.txt --out m", "no file or folder 'nothing.txt'"),
        ("train in.csv --out m", "at least 20"),
        ("train in.csv --out m --text-column body", "'id', 'Text', 'score'"),
        ("train in.csv --out m --minuts 3", "Did you mean --minutes"),
        ("train in.csv --out in.csv", "is a file"),
        ("train in.csv --out m --device tpu9", "no device called 'tpu9'"),
        ("train in.csv --out m --license MIT-licence", "such as mit"),
        ("train in.csv --out m --language English", "ISO 639"),
        ("train in.csv --out m --hidden-size 1000000", "from 1 to 4,096"),
        ("sample MODEL --device cuda:99", "finds no device cuda:99"),
        ("sample MODEL -n 1000000000000", "over the limit"),
        ("sample MODEL --temperature inf", "temperature is inf"),
        ("reconstruct MODEL hello --num-beams 1000000", "limit of 256"),
        ("augment MODEL hello -n 1000000", "limit of 1,000"),
        ("interpolate MODEL a b --steps 1000000000", "limit of 100,000"),
        ("evaluate MODEL in.csv --samples 1000000000", "limit of 100,000"),
        ("embed MODEL reviews.cvs --out x.npy", "no file or folder 'reviews.cvs'"),
        ("embed MODEL data\\reviews", "no file or folder"),
        ("train in.csv --out m --config nothing.yaml", "nothing.yaml cannot be read"),
        ("train in.csv", "--out"),
        ("sample MODEL --loud", "unknown arguments: --loud"),
        ("sample nothing", "no model folder"),
        ("embed MODEL nothing.txt", "no file or folder"),
        ("embed MODEL data/tset", "no file or folder"),
        ("sample MODEL --seed -1", "seed is -1"),
        ("embed MODEL photo.jpg", "reads text, not images"),
        ("embed MODEL in.csv --out a.xlsx", "cannot write a.xlsx"),
        ("decode MODEL in.csv", "not a NumPy array"),
        ("caption MODEL hello", "needs a captioner"),
        ("edit MODEL hello --to glad", "'negative', 'positive'"),
    ],
)
def test_a_mistake_is_one_line_and_leaves_nothing_behind(textvae, vae_folder, table, monkeypatch, arguments, message):
    monkeypatch.chdir(table.parent)
    printed = textvae(*arguments.replace("MODEL", str(vae_folder)).split(), "--quiet", status=2)
    assert message in printed.err and printed.err.count("\n") == 1 and not printed.out
    assert os.listdir() == ["in.csv"]


def test_check(textvae, tmp_path):
    data = write_lines(tmp_path / "a.txt", ["one text", "", "one text", " ".join(map(str, range(600)))])
    found = json.loads(textvae("check", data, "--json").out)
    assert [found[name] for name in ("rows", "kept", "skipped", "duplicates", "too_long", "text_column")] == [
        4,
        3,
        1,
        1,
        1,
        "text",
    ]
    assert found["preview"][:2] == ["one text"] * 2
    assert "1 blank (first at line 2)" in textvae("check", data).out


def test_commands_print_what_the_methods_return(textvae, vae, vae_folder, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.StringIO("\n".join(TEXTS) + "\n\n"))
    for arguments, expected in [
        (["sample", "-n", 3, "--seed", 1], vae.sample(3, seed=1)),
        (["sample", "-n", 3, "--seed", 1, "--label", "positive"], vae.sample(3, seed=1, label="positive")),
        (["reconstruct", *TEXTS], vae.reconstruct(TEXTS)),
        (["reconstruct", "-"], vae.reconstruct(TEXTS)),
        (["interpolate", *TEXTS[:2], "--steps", 4], vae.interpolate(*TEXTS[:2], 4)),
        (["analogy", *TEXTS[:3]], [vae.analogy(*TEXTS[:3])]),
        (["walk", TEXTS[0], "--dimension", 2], vae.walk(TEXTS[0], 2)),
        (["edit", *TEXTS, "--to", "negative"], vae.edit(TEXTS, to="negative")),
    ]:
        assert textvae(arguments[0], vae_folder, *arguments[1:]).out.splitlines() == expected


def test_embed_and_decode(textvae, vae, vae_folder, table, tmp_path):
    for name in ("z.npy", "z.csv", "z.jsonl"):
        textvae("embed", vae_folder, table, "--out", tmp_path / name)
    expected = vae.embed(TEXTS)
    np.testing.assert_array_equal(np.load(tmp_path / "z.npy"), expected)
    np.testing.assert_allclose(
        [[float(row[f"z{index}"]) for index in range(16)] for row in read_csv(tmp_path / "z.csv")], expected, atol=1e-5
    )
    np.testing.assert_allclose(
        [json.loads(line)["latent"] for line in (tmp_path / "z.jsonl").read_text().splitlines()], expected, atol=1e-5
    )
    assert textvae("decode", vae_folder, tmp_path / "z.npy").out.splitlines() == vae.reconstruct(TEXTS)


def test_files_keep_ids_columns_and_order_and_run_no_formula(textvae, vae, vae_folder, table, tmp_path):
    textvae("score", vae_folder, table, "--out", out := tmp_path / "out.csv")
    written = read_csv(out)
    assert [list(row.values())[:3] for row in written] == [
        [f"00{number}", text, f"'=1+{number}"] for number, text in enumerate(TEXTS)
    ]
    np.testing.assert_allclose([float(row["textvae_score"]) for row in written], vae.score(TEXTS), atol=1e-3)
    assert "--overwrite" in textvae("augment", vae_folder, table, "--out", out, status=2).err
    assert read_csv(out) == written
    textvae("augment", vae_folder, table, "-n", 2, "--seed", 0, "--out", out, "--overwrite")
    assert [row["id"] for row in read_csv(out)] == [f"00{number // 2}" for number in range(12)]
    assert [row["augmented"] for row in read_csv(out)] == [
        item.text for own in vae.augment(TEXTS, 2, seed=0) for item in own
    ]


def test_cells():
    assert [as_cell(value) for value in ("=A1", " +x", "-2+3", "@a", "\tb", -1.5, "-7", "a=b", None)] == [
        "'=A1",
        "' +x",
        "'-2+3",
        "'@a",
        "'\tb",
        "-1.5",
        "-7",
        "a=b",
        "",
    ]


def test_a_bad_row_names_its_line_and_leaves_the_old_file(textvae, vae_folder, tmp_path):
    (out := tmp_path / "out.jsonl").write_text("old")
    data = write_jsonl(
        tmp_path / "a.jsonl", [{"id": 1, "text": "fine"}, {"id": 2, "text": ""}, {"id": 3, "text": "word " * 600}]
    )
    command = ("reconstruct", vae_folder, data, "--out", out, "--overwrite")
    assert "line 2: no text" in textvae(*command, status=2).err
    assert "line 3: the text" in textvae(*command, "--skip-bad", status=2).err
    assert out.read_text() == "old" and len(os.listdir(tmp_path)) == 2


def test_outliers_and_chunks(textvae, vae, vae_folder, tmp_path, monkeypatch):
    monkeypatch.setattr("hf_textvae_runtime.batching.CHUNK_CHARACTERS", 100)
    data = write_jsonl(
        tmp_path / "a.jsonl",
        [{"id": number, "text": text} for number, text in enumerate([*TEXTS[:4], "the quantum was zebra ."])],
    )
    found = [json.loads(line) for line in textvae("outliers", vae_folder, data, "--format", "jsonl").out.splitlines()]
    assert [row["id"] for row in found] == [outlier.index for outlier in vae.outliers(data)]
    assert found[-1]["id"] == 4 and "quantum" in found[-1]["surprising_words"]


def test_fit_attribute_saves_with_the_model(textvae, vae_folder, tmp_path):
    model = shutil.copytree(vae_folder, tmp_path / "model")
    command = ("fit-attribute", model, write_jsonl(tmp_path / "a.jsonl", reviews(300)), "--label-column", "tense")
    command += ("--steps", 3)
    assert "succeed by a judge that took no part" in textvae(*command).out
    assert "--overwrite" in textvae(*command, status=2).err
    assert TextVAE.from_pretrained(model).attributes == {
        "sentiment": ["negative", "positive"],
        "tense": ["past", "present"],
    }
    assert "Name the attribute" in textvae("edit", model, TEXTS[0], "--to", "past", status=2).err


def test_caption_images_folders_and_texts(textvae, captioner_folder, translator_folder, scenes, tmp_path):
    folder = shutil.copytree(scenes / "test", tmp_path / "photos")
    images = [str(path) for path in (folder / "009.png", *sorted(folder.glob("*.png")))]
    (folder / "broken.jpg").write_bytes(b"")
    command = ("caption", captioner_folder, images[0], folder, "--out", tmp_path / "out.csv")
    assert "broken.jpg" in textvae(*command, status=2).err
    textvae(*command, "--skip-bad")
    expected = Captioner.from_pretrained(captioner_folder).caption(images)
    assert read_csv(tmp_path / "out.csv") == [
        {"file_name": image, "caption": text} for image, text in zip(images, expected, strict=True)
    ]
    assert "reads images, not text" in textvae("caption", captioner_folder, "a dog", status=2).err

    data = write_jsonl(tmp_path / "a.jsonl", [{"source": "3 4", "text": "null null"}])
    assert textvae("caption", translator_folder, "1 2", data).out == "eins zwei\ndrei vier\n"
    assert len(textvae("caption", translator_folder, "1 2", "--n-best", 3).out.splitlines()) == 3


def test_evaluate_json_has_the_promised_keys(textvae, vae_folder, captioner_folder, scenes, table):
    figures = json.loads(textvae("evaluate", vae_folder, table, "--json", "--fail-unless-healthy").out)
    names = (
        "nll elbo_nll kl active_units mutual_information latent_gain perplexity_per_word bits_per_byte "
        "reconstruction_bleu"
    )
    assert all(figures[name] > 0 for name in names.split()) and "16 samples" in figures["protocol"]
    figures = json.loads(textvae("evaluate", captioner_folder, scenes, "--json").out)
    assert all(figures[name] > 0 for name in ("bleu", "chrf", "rouge_l", "cider", "source_gain"))
