REMAINDERS: dict[str, str] = {}
