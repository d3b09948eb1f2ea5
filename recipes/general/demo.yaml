# mejaj train demo
description: A small network on MFCCs, by default on a synthetic corpus. It downloads nothing.
data: synthetic
featurizer: {name: mfcc, sample_rate: 16000, n_mfcc: 20, n_fft: 512, hop_length: 256, n_mels: 40}
network: {name: attention, hidden: 32}
epochs: 12
lr: 0.01
batch_size: 16
