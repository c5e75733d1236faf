"""A database cache of the models that each agent offers."""
