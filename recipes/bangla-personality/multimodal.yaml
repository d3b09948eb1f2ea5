# mejaj train multimodal --data bangla-personality:PATH
description: One soft vote over how something is said and what is said, from audio alone.
members:
  speech:
    featurizer: {name: whisper, checkpoint: openai/whisper-small, layers: [3, 4, 5, 6], taps: [output, attention, hidden]}
  text:
    featurizer: {name: text, checkpoint: FacebookAI/xlm-roberta-base, layers: [11], language: bn}
network: {name: linear}
vote: fitted
epochs: 1
batch_size: 128
paper: {test_share: 0.2}
