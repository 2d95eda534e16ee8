"""Serial sensors: bytes in, samples out."""
