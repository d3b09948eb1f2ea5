"""The LightningModules: one for each kind of learning problem, and the soft vote."""
