"""The project's own cases. `python -m evals.cases` writes them to traces/ and labels.csv."""
