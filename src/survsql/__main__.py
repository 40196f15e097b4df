from survsql.cli import main

main()
