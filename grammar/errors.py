"""The one exception that users are meant to see."""


class DiscoverError(Exception):
    """Bad input or a refusal. The message is one line that names the cause and the way out."""
