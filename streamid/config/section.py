"""What every section of the settings has in common."""

from typing import Annotated

import msgspec

Text = Annotated[str, msgspec.Meta(min_length=1)]


class Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Ranges go in `msgspec.Meta`; other checks raise ValueError in `__post_init__`."""
