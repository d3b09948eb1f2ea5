"""What a run executes on: devices, seeds, and Lightning's Trainer, callbacks and loggers."""
