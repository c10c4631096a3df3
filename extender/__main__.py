from extender.app.cli import main

main()
