"""Running each enabled channel's transport under a lease."""
