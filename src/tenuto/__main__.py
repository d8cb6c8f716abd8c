from tenuto.cli.main import main

main()
