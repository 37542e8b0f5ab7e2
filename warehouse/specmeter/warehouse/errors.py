"""The one error that users see."""


class SpecmeterError(Exception):
    """Something that the user can mend. The message names the cause and the next step."""
