# mejaj train distilro --data rudra:PATH split=given
description: The soft vote of a fine-tuned DistilBERT and RoBERTa, on text or on transcribed speech.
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
      train_layers: 3
      language: bn
network: {name: linear}
epochs: 4
patience: 1
batch_size: 16
featurizer_lr: 5.0e-5
paper: {test_share: 0.2}
