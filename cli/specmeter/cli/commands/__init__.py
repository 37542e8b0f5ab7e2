"""One module per command, each with a `command`.

`--help` imports them all, so they import anything heavy inside the function that needs it.
"""
