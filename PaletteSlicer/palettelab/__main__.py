from palettelab.cli import main

main()
