"""Files: run files, Professor's layout, tables and decks."""
