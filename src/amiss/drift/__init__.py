"""Tells whether a batch as a whole is made up as the normal data was. `docs/methods/drift.md` explains the method.

Everything is reduced to *questions* about one item, with the answer yes or no, such as "is its price over 30?".
A drift is a large and significant change in the share of items that answer yes.

    traits                 what a kind says of its items: numbers, categories and directions
    bins, pairs, spaces    the questions about a number, two columns, and a direction
    profile                all the questions, with the counts of the normal items
    tally                  the counts of a batch
    testing                the comparison of two sets of counts
    changes                its result in words
"""
