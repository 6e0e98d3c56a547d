from flawbench.cli import main

main()
