"""The script to give a stock mitmdump. Run as a module, it prints its own path."""

if __name__ == "__main__":
    print(__file__)
else:
    from samerun_addons.engine.stock import Samerun

    addons = [Samerun()]
