from jaxrl_sel.cli import main

main()
