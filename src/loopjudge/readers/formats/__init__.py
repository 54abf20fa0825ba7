"""One module a format. Each can tell its own records, and reads them into Traces."""
