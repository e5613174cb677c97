"""The controller, which chooses between cloud order, device re-ranking and a re-fresh.

ε is the budget: the largest share of decisions that may be re-freshes.
"""
