from eventface.cli import main

main()
