"""The built-in corpus: synthetic reviews from a seeded grammar, with known sentiment, tense and topic.

The grammar is small enough to score any sentence exactly, so its parser and entropy serve as oracles.
"""

import math
import random
import re
from dataclasses import dataclass
from functools import cache
from itertools import product

SENTIMENTS = ("negative", "positive")
TENSES = ("past", "present")
TOPICS = ("restaurant", "hotel", "film", "shop")

# Each template can be told from the others by its fixed words, so a sentence has one derivation.
TEMPLATES = (
    "the {thing} {is} {degree} {quality} .",
    "the {thing} {seems} {quality} and the {staff} {is} {manner} .",
    "{person} {feels} the {thing} at this {place} .",
    "{person} {thinks} that the {staff} {is} {degree} {manner} .",
    "{opener} , this {place} {has} {quality} {things} .",
    "{opener} , the {things} {are} {degree} {quality} .",
    "{person} {visits} this {place} {when} and {feels} it .",
    "the {staff} {acts} us {adverb} , so {person} {leaves} {mood} .",
    "for the price , the {things} {are} {quality} and {person} {leaves} {mood} .",
    "it {is} {a_verdict} {place} with {quality} {things} and one {manner} {staff} .",
)

# A slot's words, separated by "|"; a dict chooses them by sentiment, tense or topic.
LEXICON: dict[str, str | dict[str, str]] = {
    "degree": "very|really|quite|rather|truly|simply",
    "opener": "honestly|overall|in short|to be fair|as usual|in the end",
    "person": "my sister|my friend|our neighbour|my father|everyone|the whole family|my colleague",
    "when": "on fridays|every month|in winter|after work|at weekends|with guests",
    "is": {"past": "was", "present": "is"},
    "are": {"past": "were", "present": "are"},
    "has": {"past": "had|offered", "present": "has|offers"},
    "seems": {"past": "seemed|looked|felt", "present": "seems|looks|feels"},
    "thinks": {"past": "thought|said|agreed", "present": "thinks|says|agrees"},
    "visits": {"past": "visited|chose|tried", "present": "visits|chooses|tries"},
    "acts": {"past": "greeted|treated|answered", "present": "greets|treats|answers"},
    "leaves": {"past": "left|went home", "present": "leaves|goes home"},
    "feels": {
        "positive past": "loved|enjoyed|praised",
        "positive present": "loves|enjoys|praises",
        "negative past": "hated|disliked|regretted",
        "negative present": "hates|dislikes|regrets",
    },
    "quality": {
        "positive": "good|wonderful|lovely|impressive|delightful|pleasant|superb",
        "negative": "bad|awful|dreadful|disappointing|dull|poor|mediocre",
    },
    "manner": {"positive": "friendly|helpful|patient|cheerful|polite", "negative": "rude|careless|slow|grumpy|cold"},
    "adverb": {"positive": "warmly|kindly|promptly", "negative": "rudely|coldly|late"},
    "mood": {"positive": "happy|smiling|satisfied", "negative": "angry|upset|annoyed"},
    "a_verdict": {"positive": "a fine|an excellent|a charming", "negative": "a terrible|an overpriced|a gloomy"},
    "place": {
        "restaurant": "restaurant|cafe|bistro|diner",
        "hotel": "hotel|inn|hostel|resort",
        "film": "cinema|film club|drive-in|film festival",
        "shop": "shop|store|market|boutique",
    },
    "thing": {
        "restaurant": "soup|pizza|coffee|menu|bread|salad",
        "hotel": "room|bed|lobby|pool|view|shower",
        "film": "film|plot|ending|screen|music|acting",
        "shop": "jacket|selection|packaging|delivery|display|lamp",
    },
    "things": {
        "restaurant": "desserts|noodles|pancakes|starters",
        "hotel": "suites|pillows|towels|balconies",
        "film": "comedies|trailers|thrillers|documentaries",
        "shop": "shoes|gifts|bargains|toys",
    },
    "staff": {
        "restaurant": "waiter|chef|barista",
        "hotel": "porter|receptionist|concierge",
        "film": "usher|projectionist|ticket seller",
        "shop": "cashier|shopkeeper|sales assistant",
    },
}


@dataclass(frozen=True)
class Review:
    text: str
    sentiment: str
    tense: str
    topic: str


@dataclass(frozen=True)
class _Frame:
    """A template under fixed attributes: for each word or slot, the choices."""

    attributes: tuple[str, ...]
    choices: list[list[str]]

    @property
    def surprisal(self) -> float:
        """Of any one of its sentences, in nats; every choice is uniform."""
        return math.log(len(_frames())) + sum(math.log(len(words)) for words in self.choices)


def _choices(piece: str, attributes: tuple[str, ...]) -> list[str]:
    entry = LEXICON[piece[1:-1]] if piece.startswith("{") else piece
    if isinstance(entry, dict):
        entry = next(words for condition, words in entry.items() if set(condition.split()) <= set(attributes))
    return entry.split("|")


@cache
def _frames() -> list[_Frame]:
    return [
        _Frame(attributes, [_choices(piece, attributes) for piece in template.split()])
        for template in TEMPLATES
        for attributes in product(SENTIMENTS, TENSES, TOPICS)
    ]


@cache
def _patterns() -> list[re.Pattern[str]]:
    return [
        re.compile(" ".join(f"(?:{'|'.join(map(re.escape, words))})" for words in frame.choices)) for frame in _frames()
    ]


def _frame_of(text: str) -> _Frame | None:
    return next((frame for frame, pattern in zip(_frames(), _patterns(), strict=True) if pattern.fullmatch(text)), None)


def generate(count: int, seed: int = 0) -> list[Review]:
    """Independent draws, so there can be duplicates."""
    chance = random.Random(seed)
    frames = (chance.choice(_frames()) for _ in range(count))
    return [Review(" ".join(map(chance.choice, frame.choices)), *frame.attributes) for frame in frames]


def parse(text: str) -> Review | None:
    """The sentence's attributes, or None if the grammar cannot make it."""
    frame = _frame_of(text)
    return None if frame is None else Review(text, *frame.attributes)


def surprisal(text: str) -> float:
    """The exact negative log-probability, in nats."""
    frame = _frame_of(text)
    return math.inf if frame is None else frame.surprisal


def entropy() -> float:
    """Exact, in nats per sentence."""
    return sum(frame.surprisal for frame in _frames()) / len(_frames())
