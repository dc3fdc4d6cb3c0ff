"""The length of a text as the platforms count it, for whom an emoji is two units."""


def utf16_length(text: str) -> int:
    return len(text.encode("utf-16-le")) // 2
