"""What users do with a campaign: run it, ask of it, evaluate it."""
