"""The steps that listen to a call: who speaks when, the words and the laughs."""
