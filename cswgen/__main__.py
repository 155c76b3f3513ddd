from cswgen.cli import main

main(prog_name="cswgen")
