name: BFI-10
credit: Rammstedt and John, Journal of Research in Personality 2007. The wording is theirs and is not included.
scale: [1, 5]
score: difference
rule: difference
traits:
  openness: [5R, 10]
  conscientiousness: [3R, 8]
  extraversion: [1R, 6]
  agreeableness: [2, 7R]
  neuroticism: [4R, 9]
