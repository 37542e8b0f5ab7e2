"""Saying whose work is running, and carrying that into every span, thread, process and server."""
