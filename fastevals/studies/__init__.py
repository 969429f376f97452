"""One file per verb. Private: the verbs are exported by `fastevals`."""
