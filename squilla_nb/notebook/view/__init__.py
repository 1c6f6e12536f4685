"""The timeline: events become state, and state becomes a live widget, static HTML or plain text."""
