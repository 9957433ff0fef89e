import pytest

from hf_textvae.data.personal import count_personal_data, redact

FOUND = {
    "Write to a.b+c@mail.example.co.uk, please": "Write to <email>, please",
    "write to jo @ example . com .": "write to <email> .",
    "请发邮件到jo@example.com谢谢": "请发邮件到<email>谢谢",
    "card 4111 1111 1111 1111 12/29": "card <card> 12/29",
    "4111-1111-1111-1111 or 5105105105105100.": "<card> or <card>.",
    "mistyped: 4111 1111 1111 1112, my card is 4111111111111112": "mistyped: <card>, my card is <card>",
    "Amex 3782 822463 10005": "Amex <card>",
    "卡号４１１１１１１１１１１１１１１１。": "卡号<card>。",
    "on +44 20 7946 0000 or +1-555-0100": "on <phone> or <phone>",
    "(202) 555-0143, 202.555.0143 and 2025550143": "<phone>, <phone> and <phone>",
    "ring 020 7946 0000 or 01 99 00 12 34": "ring <phone> or <phone>",
    "Call me on 555-0143.": "Call me on <phone>.",
    "电话13800138000。": "电话<phone>。",
    "هاتفي ٠٢٠٧٩٤٦٠٠٠٠": "هاتفي <phone>",
    "8 (495) 123-45-67 или 8-916-123-45-67": "<phone> или <phone>",
    "(555)1234567, 555 1234567, 555/123-4567 or 555 - 123 - 4567": "<phone>, <phone>, <phone> or <phone>",
    "al 612 345 678 ou 11 91234-5678": "al <phone> ou <phone>",
    "Tel5551234567 card4111111111111111": "Tel<phone> card<card>",
    "42,555-123-4567 Ann,5551234567,2020": "42,<phone> Ann,<phone>,2020",
    "123-456-7890, иван @ mail . com": "<phone>, <email>",
    "3782 8224 6310 005": "<card>",
    "ann @ mail . example . com . it is new": "<email> . it is new",
    "ann[at]example.com, ann (at) example (dot) de. Bye": "<email>, <email>. Bye",
}
HARMLESS = [
    "It rose by 0,5551234567 to 1 612 345 678, in pages 12 1990-2005",
    "@support thanks, see you @ home. Come soon",
    "From 1990-2005 it cost $1,234,567.89, or 12 345 678 francs",
    "On 2024-01-02 at 10:30:15, and on 01/02/2024",
    "I will call on 01-02-2024",
    "Order 1234567 came; pi is 3.14159265358979",
    "Parcel 4111111111111112 came in 2001 2002 2003 2005",
    "Version 10.2.3.4 at 192.168.100.200",
]


@pytest.mark.parametrize("text", FOUND)
def test_what_is_found_is_replaced(text):
    assert redact(text) == FOUND[text]


@pytest.mark.parametrize("text", HARMLESS)
def test_other_numbers_are_left(text):
    assert redact(text) == text


def test_texts_are_counted_not_finds():
    assert count_personal_data(["a@example.com b@example.com", "c@example.com +1-555-0100"]) == {"email": 2, "phone": 1}
