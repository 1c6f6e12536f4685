"""The timeline: events become state, and state becomes a live widget, static HTML or plain text."""

NOTE = "  » "  # starts a line that may differ between a turn and its replay, which nbval is told to pass over
