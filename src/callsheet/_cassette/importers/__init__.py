"""Other tools' recordings as exchanges."""

from callsheet._cassette.importers.common import Imported, Unusable

__all__ = ["Imported", "Unusable"]
