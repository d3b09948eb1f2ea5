# mejaj train speech-fast --data DATA
description: A linear head on the first layers of Whisper tiny, for quick runs.
featurizer:
  name: whisper
  checkpoint: openai/whisper-tiny
  layers: [1, 2]
  taps: [attention, hidden]
network: {name: linear}
epochs: 1
batch_size: 128
