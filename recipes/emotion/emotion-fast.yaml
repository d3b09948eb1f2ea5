# mejaj train emotion-fast --data banglaser:PATH --data crema-d:PATH --data emodb everyday=common-voice:PATH
description: Seven emotions from the first layers of Whisper tiny, for recordings in which most speech is neutral.
featurizer:
  name: whisper
  checkpoint: openai/whisper-tiny
  layers: [1, 2]
  taps: [output, attention, hidden]
# A firmer penalty than leaving out speakers would choose, since it carries over better to other languages.
network: {name: linear, penalties: [3]}
oversample: true
listening: {window: 4, margin: 0.2}
augment:
  - [{name: pink-noise, sample_rate: 16000, snr_db: [10, 30]}]
everyday_augment:
  - [{name: crop, sample_rate: 16000, seconds: [0.6, 2]}, {name: telephone, sample_rate: 16000}]
everyday_share: 0.75
epochs: 1
batch_size: 128
