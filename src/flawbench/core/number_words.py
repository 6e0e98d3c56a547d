"""English number words and their values."""

# Indexed by value: `SMALL_NUMBER_WORDS[12]` is "twelve".
SMALL_NUMBER_WORDS = (
    "zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve",
    "thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen", "nineteen",
)  # fmt: skip
TENS_WORDS = ("twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety")
# Every cardinal below 100 that is written as a single word, in ascending order.
NUMBER_WORD_VALUES = dict(zip(SMALL_NUMBER_WORDS + TENS_WORDS, [*range(20), *range(20, 100, 10)], strict=True))
SCALE_WORD_VALUES = {"hundred": 100, "thousand": 1000, "million": 10**6, "billion": 10**9}
