"""Words that every layer needs."""


def plural(count: int, noun: str = "step") -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"
