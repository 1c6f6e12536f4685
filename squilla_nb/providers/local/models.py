"""The models that we fetch from their makers and convert, and how that is done."""

import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from ...runtime.executors.children import Child, exit_description
from ...runtime.scopes import Scope
from ...text import one_line
from ...types.errors import ModelError
from ...types.model import Notifier
from . import hub


@dataclass(frozen=True)
class Recipe:
    """A model on Hugging Face, in safetensors. Sizes are in bytes."""

    label: str
    repo: str
    names: tuple[str, ...]  # of the files to download
    download: int
    converted: int
    asks_first: bool
    quantization: str = "q8_0"  # of the feed-forward weights; the rest always have eight bits

    @property
    def path(self) -> Path:
        """The converted file. One of eight bits from an earlier release still serves, so it isn't downloaded again."""
        wanted, earlier = (hub.File(self.repo, f"{name}.gguf").path for name in (self.quantization, "q8_0"))
        return earlier if earlier.exists() and not wanted.exists() else wanted


TINY = Recipe(
    "local:tiny",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    ("config.json", "tokenizer.json", "model.safetensors"),
    download=271_200_000,
    converted=145_000_000,
    asks_first=False,
)
SMALL = Recipe(
    "local:small",
    "HuggingFaceTB/SmolLM3-3B",
    ("config.json", "tokenizer.json", "chat_template.jinja", *(f"model-0000{n}-of-00002.safetensors" for n in (1, 2))),
    download=6_167_500_000,
    converted=2_058_200_000,
    asks_first=True,
    quantization="q4_0",
)


async def weights(recipe: Recipe, notifier: Notifier) -> Path:
    """Return the converted model, which is downloaded and converted the first time. Only that file is kept."""
    if not recipe.path.exists():
        async with hub.making(recipe.path, notifier):
            if not recipe.path.exists():
                await _announce(recipe, notifier)
                for name in recipe.names:
                    await hub.fetch(hub.File(recipe.repo, name), notifier)
                await _convert(recipe, notifier)
    for name in recipe.names:  # also those left by a kernel that died just after converting
        for leftover in recipe.path.parent.glob(f"{name}*"):
            leftover.unlink(missing_ok=True)
    return recipe.path


async def _announce(recipe: Recipe, notifier: Notifier) -> None:
    """Say what the download takes, and raise if there is no room or the user declines."""
    folder, size = recipe.path.parent, hub.size_in_words
    have = sum(path.stat().st_size for path in folder.iterdir())  # from a try that was interrupted
    peak, free = recipe.download + recipe.converted, shutil.disk_usage(folder).free
    offer = (
        f"{recipe.label} is a download of {size(recipe.download)}. It needs {size(peak)} of disk while it is "
        f"converted, and then {size(recipe.converted)}, in {hub.cache_folder()}."
    )
    if free < peak - have:
        raise ModelError(f"{offer} Only {size(free)} is free there. Make room, or set SQUILLA_CACHE_DIR.")
    if recipe.asks_first:
        await hub.ask_first(recipe.label, offer, notifier)
    else:
        notifier.notice(offer)


async def _convert(recipe: Recipe, notifier: Notifier) -> None:
    """Convert in a child process. The file gets its name only when it is whole."""
    notifier.notice("Converting the model, which happens once", 1)
    folder, partial = recipe.path.parent, recipe.path.with_suffix(".part")
    log: list[str] = []
    script = Path(__file__).with_name("convert.py")
    child = Child([sys.executable, "-P", str(script), str(folder), str(partial), recipe.quantization], log.append)
    try:
        await child.wait(Scope())
        if child.returncode == 0:
            partial.replace(recipe.path)
            return
        is_full = "No space left" in "".join(log) or shutil.disk_usage(folder).free < recipe.converted // 20
    finally:
        partial.unlink(missing_ok=True)
    said = one_line("".join(log).strip().rpartition("\n")[2], 200) or exit_description(child.returncode)
    advice = f"Free {hub.size_in_words(recipe.converted)} in {folder}" if is_full else f"Delete {folder}"
    raise ModelError(f"{recipe.label} could not be converted ({said}). {advice} and try again.")
