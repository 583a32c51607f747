from cubemt.cli.main import main

main()
