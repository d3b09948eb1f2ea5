# mejaj train emotion --data banglaser:PATH --data crema-d:PATH --data emodb everyday=common-voice:PATH
description: Seven emotions from w2v-BERT 2.0 and Whisper small, for recordings in which most speech is neutral.
featurizer:
  name: concat
  parts:
    - {name: w2v-bert, layers: [4, 5], taps: [output, attention, convolution, hidden], floor_db: 55}
    - {name: whisper, checkpoint: openai/whisper-small, layers: [5, 6], taps: [attention, hidden], floor_db: 30}
# A firmer penalty than leaving out speakers would choose, since it carries over better to other languages.
network: {name: linear, penalties: [3]}
oversample: true
everyday_augment:
  - [{name: crop, sample_rate: 16000, seconds: [0.6, 2]}, {name: telephone, sample_rate: 16000}]
listening: {window: 4, margin: 0.2}
everyday_share: 0.87
epochs: 1
batch_size: 128
