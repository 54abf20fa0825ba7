"""Opening files as people save them: compression, encodings, JSON and tables."""
