import gc


def main() -> None:
    gc.set_threshold(10_000)  # imports make no garbage, and we make next to no cycles, so frequent passes find nothing
    from extender.app import cli

    cli.main()


if __name__ == "__main__":
    main()
