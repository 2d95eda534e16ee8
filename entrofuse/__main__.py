from entrofuse.cli import main

main(prog_name="entrofuse")
