"""One domain's predicates: which bounds its loops must check, and whether an author's are right."""
