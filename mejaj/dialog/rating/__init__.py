"""From a speaker's attributes or words to traits, and their agreement with people's."""
