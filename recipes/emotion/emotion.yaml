# mejaj train emotion --data banglaser:PATH --data emodb
description: Five emotions from the middle layers of Whisper small, trained for noise, telephones and short clips.
featurizer:
  name: whisper
  checkpoint: openai/whisper-small
  layers: [3, 4, 5, 6]
  taps: [output, attention]
  floor_db: 30
# A firmer penalty than leaving out speakers would choose, since it carries over better to other languages.
network: {name: linear, penalties: [5]}
augment:
  - {name: noise, sample_rate: 16000, snr_db: [5, 20]}
  - {name: telephone, sample_rate: 16000}
  - [{name: trim, sample_rate: 16000}, {name: crop, sample_rate: 16000}]
  - [{name: reverb, sample_rate: 16000}, {name: pink-noise, sample_rate: 16000}]
epochs: 1
batch_size: 128
