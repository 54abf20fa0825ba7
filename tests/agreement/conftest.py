from support.comparing import command  # noqa: F401
