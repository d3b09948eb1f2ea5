"""From timed words to responses, backchannels and each speaker's attributes."""
