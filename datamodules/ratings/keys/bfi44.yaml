name: BFI-44
credit: John, Donahue and Kentle 1991. The wording is copyright Oliver John and is not included.
scale: [1, 5]
score: mean
traits:
  openness: [5, 10, 15, 20, 25, 30, 35R, 40, 41R, 44]
  conscientiousness: [3, 8R, 13, 18R, 23R, 28, 33, 38, 43R]
  extraversion: [1, 6R, 11, 16, 21R, 26, 31R, 36]
  agreeableness: [2R, 7, 12R, 17, 22, 27R, 32, 37R, 42]
  neuroticism: [4, 9R, 14, 19, 24R, 29, 34R, 39]
