"""Run by the Hub tests in a process where only torch and transformers are at hand. Reads jobs, prints tokens."""

import json
import re
import sys

for name in ("hf_textvae", "hf_textvae_runtime", "accelerate", "datasets", "evaluate", "sklearn", "sacrebleu", "peft"):
    sys.modules[name] = None

from huggingface_hub import ModelCard  # noqa: E402
from transformers import AutoModel, AutoProcessor, pipeline  # noqa: E402

TRUST = {"trust_remote_code": True}


def tokens(place, inputs):
    model, processor = AutoModel.from_pretrained(place, **TRUST), AutoProcessor.from_pretrained(place, **TRUST)
    return (
        model,
        processor,
        model.generate(**processor(inputs, return_tensors="pt"), do_sample=False, num_beams=2).tolist(),
    )


results = {}
for repo, inputs in json.loads(sys.argv[1]).items():
    model, processor, first = tokens(repo, inputs)
    model.save_pretrained(again := repo.split("/")[1])
    processor.save_pretrained(again)
    results[repo] = [first, tokens(again, inputs)[2]]
    for block in re.findall(r"```python\n(.*?)```", ModelCard.load(repo).text, re.DOTALL):
        exec(block, {})
results["pipeline"] = pipeline("image-text-to-text", model="me/captioner", **TRUST)("photo.jpg", text="")[0][
    "generated_text"
]
print(json.dumps(results))
