"""The revenue from each country: a join of CSV with Parquet.

    python examples/join.py ORDERS.csv CUSTOMERS.parquet

Orders have the columns `customer` and `amount`, and customers `id` and `country`. Where one side
fits in memory, a mapper that looks it up in a dict is simpler, and needs no shuffle.
"""

import sys

import gpmr


def home(customer):
    return customer.id, (customer.country, None)


def spending(order):
    return order.customer, (None, order.amount)


def joined(customer, rows):
    """Yield each of a customer's amounts under their country, or under None if they are unknown.

    The values of the left side of `+`, which are the customers, come first.
    """
    country = rows[0][0]
    for _, amount in rows:
        if amount is not None:
            yield country, amount


def revenue(orders, customers):
    both = gpmr.read_parquet(customers).map(home) + gpmr.read_csv(orders).map(spending)
    return both.reduce(joined).reduce(gpmr.Sum())


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    for country, total in revenue(*sys.argv[1:]).run(strict=True):
        print(f"{country}\t{total:.2f}")
