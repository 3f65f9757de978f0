"""Which model a folder uses, and switching it to another."""

import hashlib

from streamid.config.engine import Preset
from streamid.voices.derived import Recipe
from streamid.voices.loading import Loader
from streamid.voices.models import CHECKSUMS, LARGE, SHIPPED, ModelFiles, load_model, switch_model

BUILT_IN, LARGE_NAME = "built-in", "large"


class Choice:
    """A model or preset, fetched, checked and calibrated. The folder changes only when it is adopted."""

    def __init__(self, loader: Loader, source: str | None, preset: Preset | None = None) -> None:
        self._loader, self._preset = loader, preset
        self._files = _files(loader, source) if source else None
        model = load_model(self._files, loader.store) if self._files else loader.recipe().model
        self.recipe = Recipe(model, preset or loader.store.settings().preset)

    def adopt(self) -> None:
        """Derives whatever voices are missing, so that the next command starts at once."""
        if self._files:
            switch_model(self._loader.store, self._files, self.recipe.model)
        if self._preset:
            self._loader.store.configure(preset=self._preset)
        self._loader.load(allow_empty=True)


def embedder_name(files: ModelFiles) -> str:
    """`built-in`, `large`, or the name of its file."""
    if files.embedding == SHIPPED.embedding:
        return BUILT_IN
    is_large = hashlib.sha256(files.embedding.read_bytes()).hexdigest() == CHECKSUMS[LARGE]
    return LARGE_NAME if is_large else files.embedding.name


def describe(loader: Loader) -> str:
    files = _own_files(loader)
    known, name = {BUILT_IN: "the built-in model", LARGE_NAME: "the large model (CAM++)"}, embedder_name(files)
    parts = [known.get(name, f"the model in its {name}")]
    parts += ["its own background"] * (files.background != SHIPPED.background)
    parts += ["its own VAD"] * (files.vad != SHIPPED.vad)
    parts += ["the paper preset"] * (loader.store.settings().preset == "paper")
    return f"{loader.store.folder} uses {' and '.join(parts)}."


def _own_files(loader: Loader) -> ModelFiles:
    return ModelFiles.of(loader.store.folder, loader.store.settings())


def _files(loader: Loader, source: str) -> ModelFiles:
    own = _own_files(loader)
    if source != BUILT_IN:
        return own.using(LARGE if source == LARGE_NAME else source)
    # `streamid train` makes a whole model, which goes as one. What `streamid background` trained has no other copy.
    return own._replace(embedding=SHIPPED.embedding) if own.vad == SHIPPED.vad else SHIPPED
