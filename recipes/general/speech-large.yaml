# mejaj train speech-large --data DATA
description: A linear head on the middle layers of w2v-BERT 2.0 and of Whisper small together.
featurizer:
  name: concat
  parts:
    - {name: w2v-bert, layers: [4, 5], taps: [output, attention, convolution, hidden], floor_db: 55}
    - {name: whisper, checkpoint: openai/whisper-small, layers: [5, 6], taps: [attention, hidden], floor_db: 30}
network: {name: linear}
epochs: 1
batch_size: 128
