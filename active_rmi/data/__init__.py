"""The plain data types that every other part shares."""
