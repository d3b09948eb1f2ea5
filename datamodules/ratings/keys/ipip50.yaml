# Intellect stands for openness. Emotional stability is turned over, to give neuroticism.
name: IPIP-50
credit: Goldberg, Psychological Assessment 1992; International Personality Item Pool, public domain.
scale: [1, 5]
score: sum
traits:
  openness: [5, 10R, 15, 20R, 25, 30R, 35, 40, 45, 50]
  conscientiousness: [3, 8R, 13, 18R, 23, 28R, 33, 38R, 43, 48]
  extraversion: [1, 6R, 11, 16R, 21, 26R, 31, 36R, 41, 46R]
  agreeableness: [2R, 7, 12R, 17, 22R, 27, 32R, 37, 42, 47]
  neuroticism: [4, 9R, 14, 19R, 24, 29, 34, 39, 44, 49]
wording:
  1: Am the life of the party
  2: Feel little concern for others
  3: Am always prepared
  4: Get stressed out easily
  5: Have a rich vocabulary
  6: Don't talk a lot
  7: Am interested in people
  8: Leave my belongings around
  9: Am relaxed most of the time
  10: Have difficulty understanding abstract ideas
  11: Feel comfortable around people
  12: Insult people
  13: Pay attention to details
  14: Worry about things
  15: Have a vivid imagination
  16: Keep in the background
  17: Sympathize with others' feelings
  18: Make a mess of things
  19: Seldom feel blue
  20: Am not interested in abstract ideas
  21: Start conversations
  22: Am not interested in other people's problems
  23: Get chores done right away
  24: Am easily disturbed
  25: Have excellent ideas
  26: Have little to say
  27: Have a soft heart
  28: Often forget to put things back in their proper place
  29: Get upset easily
  30: Do not have a good imagination
  31: Talk to a lot of different people at parties
  32: Am not really interested in others
  33: Like order
  34: Change my mood a lot
  35: Am quick to understand things
  36: Don't like to draw attention to myself
  37: Take time out for others
  38: Shirk my duties
  39: Have frequent mood swings
  40: Use difficult words
  41: Don't mind being the center of attention
  42: Feel others' emotions
  43: Follow a schedule
  44: Get irritated easily
  45: Spend time reflecting on things
  46: Am quiet around strangers
  47: Make people feel at ease
  48: Am exacting in my work
  49: Often feel blue
  50: Am full of ideas
