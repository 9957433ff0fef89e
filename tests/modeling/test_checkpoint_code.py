import ast
import subprocess
import sys

import pytest

from hf_textvae.modeling.auto import AUTO_CLASSES
from hf_textvae.modeling.checkpoint_code import checkpoint_code

MODELS = {
    "textvae": "TextVAEModel",
    "textvae_captioner": "CaptionerModel",
    "textvae_pretrained_lm": "PretrainedLanguageModel",
    "textvae_ngram": "NgramForCausalLM",
    "textvae_autoencoder": "ArrayAutoencoder",
}


@pytest.mark.parametrize("model_type", AUTO_CLASSES)
def test_a_checkpoints_code_is_whole_and_has_no_other_model(model_type):
    tree = ast.parse(checkpoint_code(model_type), feature_version=(3, 11))
    assert not [node for node in tree.body if isinstance(node, ast.ImportFrom) and "textvae" in node.module]
    classes = {node.name for node in tree.body if isinstance(node, ast.ClassDef)}
    assert classes >= {path.split(".")[1] for path in AUTO_CLASSES[model_type]}
    assert not classes & {name for kind, name in MODELS.items() if kind != model_type}

    defined = [node.name for node in tree.body if isinstance(node, ast.ClassDef | ast.FunctionDef)]
    assert len(defined) == len(set(defined)), "two modules use one name"

    # Only an annotation in quotes may name a class that was left out.
    for node in ast.walk(tree):
        if isinstance(node, ast.arg):
            node.annotation = None if isinstance(node.annotation, ast.Constant) else node.annotation
    command = [sys.executable, "-m", "ruff", "check", "--isolated", "--select", "F821", "-"]
    found = subprocess.run(command, input=ast.unparse(tree).encode(), capture_output=True)
    assert found.returncode == 0, found.stdout.decode()
