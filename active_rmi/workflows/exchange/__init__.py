"""Runs that were simulated elsewhere come in, and a campaign's runs go out."""
