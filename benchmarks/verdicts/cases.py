"""Models that should be good and models that should be bad, with the grade that each deserves at its main job.

The grades were written down before the first run. A model is usable if its main job is fair or good.
"""

from typing import Any, NamedTuple

POOR, USABLE = ("poor",), ("fair", "good")
PLAIN = {"encoder": "scratch"}
CAPTION, LM = {"task": "caption"}, {"task": "lm"}
GERMAN = CAPTION | {"source_column": "de", "text_column": "en"}
ABSTRACTS = {"text_column": "document"}
SUMMARIES = CAPTION | {"source_column": "document"}


class Case(NamedTuple):
    data: str
    rows: int | None  # the first so many of the training split
    options: dict[str, Any]
    grades: tuple[str, ...]  # that would be right


# The thresholds were set with these in view.
SEEN = {
    "abstracts": Case("scitldr", None, PLAIN | ABSTRACTS | {"minutes": 1.5}, POOR),
    "2,000 reviews": Case("yelp", 2000, PLAIN | {"minutes": 1.5}, POOR),
    "everyday, hurried": Case("everyday", None, PLAIN | {"steps": 120}, POOR),
    "everyday": Case("everyday", None, PLAIN | {"minutes": 5}, USABLE),
    "collapsed": Case("everyday", None, PLAIN | {"minutes": 1, "kl_weight": 1}, POOR),
    "low rate": Case("everyday", None, PLAIN | {"minutes": 2, "rate": 4}, USABLE),
    "language model": Case("everyday", None, LM | {"minutes": 1.5}, USABLE),
    "language model, hurried": Case("ptb", None, LM | {"steps": 120}, POOR),
    "450 summaries": Case("scitldr", 450, SUMMARIES | PLAIN | {"minutes": 1.5}, POOR),
    "1,500 translations": Case("multi30k", 1500, GERMAN | PLAIN | {"minutes": 1.5}, POOR),
    "translator": Case("multi30k", None, GERMAN | {"minutes": 3}, USABLE),
    "120 photographs": Case("flickr8k", 120, CAPTION | {"minutes": 2}, POOR),
    "photographs, from pixels": Case("flickr8k", 300, CAPTION | PLAIN | {"minutes": 1}, POOR),
    "600 photographs": Case("flickr8k", 600, CAPTION | {"minutes": 4}, USABLE),
    "demo recipe": Case("built-in", None, {"config": "training/demo.yaml"}, USABLE),
    "stsb recipe": Case("stsb", None, {"config": "training/stsb.yaml"}, (*USABLE, None)),
}
# And these were first run once the thresholds were fixed.
FRESH = {
    "film paragraphs": Case("imdb_paragraphs", 6000, PLAIN | {"minutes": 1}, POOR),
    "600 queries": Case("hwu64", 600, {"minutes": 1}, POOR),
    "queries": Case("hwu64", None, {"minutes": 4, "label_column": "label", "editor": "none"}, USABLE),
    "headlines, from scratch": Case("reuters_headlines", 1500, SUMMARIES | PLAIN | {"minutes": 1.5}, POOR),
    "headlines": Case("reuters_headlines", 1500, SUMMARIES | {"minutes": 3}, USABLE),
    "intents as answers": Case(
        "clinc150", None, CAPTION | {"source_column": "text", "text_column": "label", "minutes": 1.5}, USABLE
    ),
}
