"""From sources to a searchable index: planning, encoders, the writer."""
