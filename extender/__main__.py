import gc
import sys


def main() -> None:
    gc.set_threshold(10_000)  # imports make no garbage, and we make next to no cycles, so frequent passes find nothing
    if sys.argv[1:2] == ["agent"]:
        from extender.app import agent, command_line

        command_line.run(agent.app, sys.argv[1:])
    else:
        from extender.app import cli

        cli.main()


if __name__ == "__main__":
    main()
