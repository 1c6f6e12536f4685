"""The view in which a person labels a review's sample."""

from typing import Any

from ... import _private


def attach(shell: Any) -> None:
    """Have the shell show a Review as this view. It is named, and not imported, to keep %load_ext fast."""
    formatter = shell.display_formatter.mimebundle_formatter
    formatter.for_type_by_name("squilla_nb.mapping.labels.review", "Review", _bundle)


def _bundle(review: Any) -> dict[str, Any] | None:
    """Return the widget, where someone is there to use it. The plain text stays the same, for nbval."""
    if not (hasattr(_private.ipython_shell(), "kernel") and _private.someone_is_there()):
        return None
    from .widget import ReviewWidget

    return ReviewWidget(review).bundle
