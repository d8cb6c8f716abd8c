"""A sample project with a bug, for the guides. Prices are in cents."""


def total(prices, discount_percent=0):
    return sum(prices) - discount_percent
