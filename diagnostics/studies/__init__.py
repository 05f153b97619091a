"""Studies: one file and one record for each, and the plan and the run that they share."""
