"""Entropy, window features, air quality indices, bundles and inference."""
