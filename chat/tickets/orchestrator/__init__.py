"""The model call that decides which messages become tickets."""
