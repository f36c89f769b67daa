"""Questions put to a campaign: quantities, optima, inversions, sensitivities and comparisons."""
