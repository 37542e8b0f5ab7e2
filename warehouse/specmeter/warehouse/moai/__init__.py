"""A MoAI-ADK repository: its SPEC folders, and what each has cost."""
