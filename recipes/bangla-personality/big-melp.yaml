# mejaj train big-melp --data bangla-personality:PATH
description: Sk. and Alam's BiG, a soft vote of a Bi-LSTM and a GRU, on mean MFCCs and LPC coefficients.
featurizer: {name: melp, sample_rate: 22050}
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
