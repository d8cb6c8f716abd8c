import pytest

from tenuto.util.text import decode, encoding_of


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("text", ["{}", "café x", "ÄÖÜ;éèà;ñ\n", "x = 1  # “quoted” €5\n"])
def test_short_text_is_read_however_it_was_saved(text, encoding):
    assert decode(text.encode(encoding)) == text


def test_damage_in_one_place_leaves_the_rest_readable():
    assert decode("é ".encode() + b"\xe9") == "é é"
    assert decode(b"hello\0 world!\n") == "hello\0 world!\n"
    assert encoding_of(b"hello\n" + bytes(99)) is None
