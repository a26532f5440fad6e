"""Bank conflicts in shared memory."""
