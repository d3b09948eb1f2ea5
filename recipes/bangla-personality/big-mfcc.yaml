# mejaj train big-mfcc --data bangla-personality:PATH
description: Sk. and Alam's BiG, a soft vote of a Bi-LSTM and a GRU, on 40 mean MFCCs.
featurizer:
  name: pool
  statistics: mean
  featurizer: {name: mfcc, sample_rate: 22050, n_mfcc: 40}
members:
  bilstm:
    network: {name: bilstm, axis: features, hidden: [16], dense: 64, dropout: 0.2}
  gru:
    network: {name: gru, axis: features, hidden: [16], dense: 64, dropout: 0.2}
vote: equal
epochs: 100
patience: 15
lr: 0.003
weight_decay: 0.01
batch_size: 64
paper: {test_share: 0.2}
