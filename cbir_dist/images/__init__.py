"""Finding, reading and decoding image files."""
