def total(db, customer: str, discounts: list[float] = []) -> float:
    rows = db.execute("SELECT price FROM items WHERE customer = '" + customer + "'").fetchall()
    amount = 0.0
    for i in range(1, len(rows)):
        amount += rows[i][0]
    discounts.append(0.1)
    return amount * (1 - sum(discounts))
