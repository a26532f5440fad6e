"""Reading TVMScript."""
