"""The report, the viewer and pictures."""
