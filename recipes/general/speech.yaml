# mejaj train speech --data DATA
description: The default. A linear head on the middle layers of Whisper small.
featurizer:
  name: whisper
  checkpoint: openai/whisper-small
  layers: [3, 4, 5, 6]
  taps: [output, attention, hidden]
network: {name: linear}
epochs: 1
batch_size: 128
