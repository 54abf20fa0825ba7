"""One function a case. Labels follow the definitions in docs/verdicts.md, not any detector."""
