# mejaj train speech-large --data DATA
description: A vote of linear heads on Whisper large-v3-turbo and on Whisper small.
members:
  turbo:
    featurizer:
      name: whisper
      checkpoint: openai/whisper-large-v3-turbo
      layers: [5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20]
      taps: [output, attention]
  small:
    featurizer:
      name: whisper
      checkpoint: openai/whisper-small
      layers: [3, 4, 5, 6]
      taps: [output, attention, hidden]
network: {name: linear}
epochs: 1
batch_size: 128
