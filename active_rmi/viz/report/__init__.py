"""One self-contained HTML file that says how good a campaign's model is, and why."""

from active_rmi.viz.report.page import write_report

__all__ = ["write_report"]
