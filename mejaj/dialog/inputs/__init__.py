"""From the files that a user gives to calls and transcripts."""
