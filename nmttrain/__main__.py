from nmttrain.cli import main

main(prog_name="nmttrain")
