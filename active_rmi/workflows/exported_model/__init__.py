"""A model that stands alone in a folder."""
