"""Finding e-mail addresses, telephone numbers and card numbers, which a model can learn by heart and recite."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator

_LATIN = "a-z0-9\u00df-\u024f"
_AT, _DOT = r" ?[\[({]at[\])}] ?", r" ?(?:\.|[\[({]dot[\])}]) ?"
# Every repeat is bounded, so the time is linear in the text.
_EMAIL = re.compile(
    rf"(?<![{_LATIN}._%+-])[{_LATIN}._%+-]{{1,64}}@(?:[{_LATIN}-]{{1,63}}\.){{1,8}}[a-z]{{2,24}}"
    r"|(?<![\w.+-])[\w.+-]{1,64}"  # tokenised or disguised
    rf"(?:(?: @ |{_AT})(?:[\w-]{{1,63}}{_DOT}){{1,4}}?(?:com|org|net|edu|gov|co|ac)\b(?: \. uk\b|\.[a-z]{{2}}\b)?"
    rf"|{_AT}(?:[\w-]{{1,63}}(?!\. ){_DOT}){{1,8}}[a-z]{{2,24}})",
    re.IGNORECASE,
)
# In any script. Where that has no spaces it takes the words around it too, so it is tried second.
_ANY_EMAIL = re.compile(r"(?<![\w.+-])[\w.+-]{1,64}@(?:[\w-]{1,63}\.){1,8}[^\W\d_]{2,24}")
_START, _END = r"(?:(?<![0-9A-Za-z])(?<![0-9]\.)|(?i:(?<=card|visa|amex)))", r"(?!\.?[0-9])"
_GAP = r"(?:\ ?[./-]\ ?|\ )"
_CARD = re.compile(
    # The look-ahead lets matches overlap: a card's number is often next to other digits, such as its expiry date.
    rf"""{_START}(?=(
        [2-6][0-9]{{3}} (?: [0-9]{{9,15}} | [\ .-][0-9]{{6}}[\ .-][0-9]{{4,5}} | (?:[\ .-]{{1,3}}[0-9]{{4}}){{3}} )
      | 3[47][0-9]{{2}} (?:[\ .-]{{1,3}}[0-9]{{4}}){{2}} [\ .-]{{1,3}}[0-9]{{3}}
    ){_END})""",
    re.VERBOSE,
)
_CARD_WORDS = re.compile("card|visa|amex", re.IGNORECASE)
_PHONE = re.compile(
    rf"""{_START}(?:
        (?:\+\ ?|00)[1-9](?:[\ .()-]{{0,2}}[0-9]){{7,14}}                         # with a country code
      | (?:1[\ .-]?)?(?:\(\ ?[0-9]{{3}}\ ?\){_GAP}?|[0-9]{{3}}{_GAP})[0-9]{{3}}{_GAP}?[0-9]{{4}}  # North American
      | (?:8[\ -]?)?\(?[3489][0-9]{{2}}[\ )-]{{1,2}}[0-9]{{3}}(?:[\ -][0-9]{{2}}){{2}} | 89[0-9]{{9}}  # Russian
      | (?<![0-9$€£][\ ,])[5-9][0-9]{{2}}(?:[\ -][0-9]{{3}}){{2}}(?![\ -][0-9]{{3}})  # Spanish, Polish
      | \(?0[1-9](?:[\ /()-]{{0,2}}[0-9]){{7,10}} | 0[1-9](?:\.[0-9]{{2}}){{4}}   # with a trunk prefix
      | (?:\([0-9]{{2}}\)\ ?9?|[1-9]{{2}}\ 9)[0-9]{{4}}[\ -][0-9]{{4}}            # Brazilian
      | 1[3-9][0-9][\ -]?[0-9]{{4}}[\ -]?[0-9]{{4}}                               # Chinese
      | [6-9][0-9]{{4}}[\ -][0-9]{{5}} | (?<!\b0,)[2-9][0-9]{{9}}                 # Indian; any ten digits
    ){_END}""",
    re.VERBOSE,
)
_ANNOUNCED_PHONE = re.compile(
    rf"\b(?:call|(?:tele)?phone|tel|mobile|cell|fax|whatsapp)(?![a-z])\D{{0,16}}?((?:[0-9][ .-]?){{6,11}}[0-9]){_END}",
    re.IGNORECASE,
)
_DATE = re.compile(
    r"[0-9]{1,2}[ ./-][0-9]{1,2}[ ./-](?:19|20)[0-9]{2}\b|(?:19|20)[0-9]{2}[./-][0-9]{1,2}[./-][0-9]{1,2}"
)
_AT_SIGN = re.compile(r"[@＠]|[\[({][aA][tT][\])}]")
_WORTH_A_LOOK = re.compile(_AT_SIGN.pattern + r"|\d(?:\D{0,3}\d){6}")
_OTHER_FORMS = re.compile(r"(?![0-9])[\d\uff01-\uff5e\u00a0\u202f\u2010-\u2015]")


def _in_ascii(found: re.Match[str]) -> str:
    """One character for one, so that positions hold."""
    if (character := found[0]).isdecimal():
        return str(int(character))
    return "-" if "\u2010" <= character <= "\u2015" else unicodedata.normalize("NFKC", character)


def _passes_luhn(number: str) -> bool:
    digits = [int(digit) for digit in reversed(number) if digit.isdigit()]
    return sum(sum(divmod(digit * (1 + place % 2), 10)) for place, digit in enumerate(digits)) % 10 == 0


def _is_a_card(found: re.Match[str]) -> bool:
    """One with a digit mistyped gives away nearly as much, so its layout or its name can stand for the checksum."""
    is_laid_out = not found[1].isdigit() and found[1][0] != "2"  # or a list of years would count
    is_named = _CARD_WORDS.search(found.string, max(found.start() - 24, 0), found.start())
    return bool(is_laid_out or is_named) or _passes_luhn(found[1])


def _candidates(text: str) -> Iterator[tuple[int, int, str]]:
    if _AT_SIGN.search(text):
        rest = _EMAIL.sub(lambda found: " " * len(found[0]), text)
        yield from ((*found.span(), "email") for found in (*_EMAIL.finditer(text), *_ANY_EMAIL.finditer(rest)))
    yield from ((*found.span(1), "card") for found in _CARD.finditer(text) if _is_a_card(found))
    for pattern, group in ((_PHONE, 0), (_ANNOUNCED_PHONE, 1)):
        yield from ((*found.span(group), "phone") for found in pattern.finditer(text) if not _DATE.match(found[group]))


def find_personal_data(text: str) -> list[tuple[int, int, str]]:
    """The start, end and kind of each find, in order. Finds that overlap become one."""
    if not _WORTH_A_LOOK.search(text):
        return []
    finds: list[tuple[int, int, str]] = []
    for start, end, kind in sorted(_candidates(_OTHER_FORMS.sub(_in_ascii, text)), key=lambda at: (at[0], -at[1])):
        if finds and start < finds[-1][1]:
            finds[-1] = (finds[-1][0], max(end, finds[-1][1]), finds[-1][2])
        else:
            finds.append((start, end, kind))
    return finds


def count_personal_data(texts: Iterable[str]) -> Counter[str]:
    """For each kind, how many of the texts hold one."""
    return Counter(kind for text in texts for kind in {kind for _, _, kind in find_personal_data(text)})


def redact(text: str) -> str:
    """With <email>, <phone> or <card> in place of each find."""
    pieces, done = [], 0
    for start, end, kind in find_personal_data(text):
        pieces += [text[done:start], f"<{kind}>"]
        done = end
    return "".join(pieces) + text[done:]
