from cygnet.cli import main

main()
