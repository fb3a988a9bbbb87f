"""What every kind of audit shares: measures, doubts, verdicts, groupings and the stored run."""
