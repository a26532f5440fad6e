"""Reading what nvFuser prints."""
