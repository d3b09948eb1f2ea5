# Its emotional stability scale is turned over, to give neuroticism.
name: TIPI
credit: Gosling, Rentfrow and Swann, Journal of Research in Personality 2003. The wording is not included.
scale: [1, 7]
score: mean
rule: difference
traits:
  openness: [5, 10R]
  conscientiousness: [3, 8R]
  extraversion: [1, 6R]
  agreeableness: [2R, 7]
  neuroticism: [4, 9R]
