import unittest

from shop import total


class Total(unittest.TestCase):
    def test_prices_add_up(self):
        self.assertEqual(total([500, 1500]), 2000)

    def test_a_discount_is_a_percentage(self):
        self.assertEqual(total([500, 1500], discount_percent=10), 1800)
