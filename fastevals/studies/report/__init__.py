"""The other verbs' answers on one page, which opens with the verdict."""
