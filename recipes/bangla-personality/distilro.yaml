# mejaj train distilro --data rudra:PATH split=given
description: Sk. and Alam's DistilRo, a soft vote of DistilBERT and RoBERTa, on text or on transcribed speech.
members:
  distilbert:
    featurizer:
      name: text
      checkpoint: distilbert/distilbert-base-multilingual-cased
      layers: [4]
      train_layers: 2
      language: bn
  roberta:
    featurizer:
      name: text
      checkpoint: FacebookAI/xlm-roberta-base
      layers: [11]
      train_layers: 2
      language: bn
network: {name: linear}
vote: fitted
epochs: 4
patience: 1
batch_size: 16
featurizer_lr: 2.0e-6
paper: {test_share: 0.2}
