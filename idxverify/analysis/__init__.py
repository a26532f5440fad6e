"""Questions about domains and about the loop IR."""
