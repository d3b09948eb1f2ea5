"""From a recording to the stretches of it that a model scores."""
