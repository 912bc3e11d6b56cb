"""Other tools' recordings as exchanges."""

from callsheet._importers.common import Imported, Unusable

__all__ = ["Imported", "Unusable"]
