"""The second architecture: a pipeline with logic for every weight, and one result each clock."""
