"""%squilla export: the conversation as Markdown, or as a notebook that runs without squilla_nb."""
