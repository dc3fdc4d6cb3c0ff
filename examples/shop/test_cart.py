import unittest

from cart import total


class Cart(unittest.TestCase):
    def test_a_discount_is_taken_off(self):
        self.assertEqual(total([5, 5], 3), 7)
