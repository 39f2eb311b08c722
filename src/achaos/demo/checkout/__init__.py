"""A shopper that buys from a merchant and pays a processor, with AP2 0.1 mandates. No money is real."""
