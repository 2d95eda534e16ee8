"""Training: from a user's files to a checked bundle and its report."""
