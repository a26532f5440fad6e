"""Proving a kernel safe from its loop IR."""
