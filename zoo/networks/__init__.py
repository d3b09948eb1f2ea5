"""Plain `nn.Module`s from features to outputs."""
