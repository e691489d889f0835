"""Stores' URLs, as they may be shown."""


def address(url: str) -> str:
    """Gives the URL without its login and its parameters, which may be secret."""
    scheme, _, rest = url.partition("://")
    return f"{scheme}://{rest.rpartition('@')[2].partition('?')[0]}"
