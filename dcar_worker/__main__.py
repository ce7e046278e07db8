from dcar_worker.cli import main

main()
