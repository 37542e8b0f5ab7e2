"""From `setup` to the collector: labelling, scrubbing, measuring and sending spans."""
