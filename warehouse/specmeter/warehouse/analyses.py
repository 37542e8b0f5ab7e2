"""The models in `sql/analyses`, which the loader keeps current.

They read `thread_calls` and `thread_tools`: every call, failed call and tool call of the
conversations that a batch touches. A model may relate two rows only if they share a
conversation or, having none, a trace. It may also read `staged` and `attributed` row by row.
"""

# In the order in which they run.
STEPS: tuple[str, ...] = ()

# The steps whose rows are stored. Each row has the `seq` of a record that it belongs to.
STORED: tuple[str, ...] = ()
