"""Keeps the model that the user picked in the chooser only once it has answered."""

from ...types import events
from ...types.errors import UsageError
from ..session import Session
from ..setup.saved_model import SavedModel, save_model


class ModelTrial:
    """Watches a model's first turn, so that a dead address, a wrong name or a refused key becomes no default."""

    def __init__(self, session: Session, chosen: SavedModel, *, wants_it_saved: bool) -> None:
        self._session = session
        self._chosen = chosen
        self._wants_it_saved = wants_it_saved
        self._has_answered = False

    def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.ModelResponseFinished) and event.success:
            self._has_answered = True

    def conclude(self) -> str:
        """Save, keep or drop the choice, and return a note that says which."""
        spec = self._chosen.spec
        if not self._has_answered:
            self._drop_from_kernel()
            return f"{spec} gave no answer, so it is not kept. Run this cell again to choose a model."
        if not self._wants_it_saved:
            return f'{spec} answers until the kernel restarts. "%squilla model --save" keeps it.'
        try:
            save_model(spec, self._chosen.base_url)
        except UsageError as error:
            return str(error)
        self._drop_from_kernel()
        return f'{spec} is saved as your default model. "%squilla model --forget" forgets it.'

    def _drop_from_kernel(self) -> None:
        if self._session.models.default == self._chosen:  # during a background turn, the user may have picked another
            self._session.models.default = None
