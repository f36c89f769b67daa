"""A GP that predicts each line of the output from the initial geometry around that line.

What happens along one row depends mostly on the rows near it. So every row of every run is a sample, and
one run teaches as much as it has rows. The initial state is known at any point without simulating.
A line is a row or a column, whichever predicts better: see `Lines`.
"""

from active_rmi.learner.surrogates.local.model import LocalGP

__all__ = ["LocalGP"]
