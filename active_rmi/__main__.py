from active_rmi.cli import main

main()
