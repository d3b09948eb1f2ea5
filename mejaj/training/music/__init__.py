"""The music paper's runs: songs, the VAE and the grid."""
