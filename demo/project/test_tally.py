import unittest

from tally import show, split


class TallyTest(unittest.TestCase):
    def test_an_even_bill(self):
        self.assertEqual(split(900, 3), [300, 300, 300])

    def test_dollars_and_cents(self):
        self.assertEqual(show(1234), "$12.34")
