"""NSGA-II on DTLZ2, which is what `evox_dtlz2.py` runs by default. It takes the same arguments."""

from evox_dtlz2 import main

if __name__ == "__main__":
    main()
