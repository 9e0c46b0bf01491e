"""`python -m kerasrl_fx` is the `kerasrl-fx` command."""

from kerasrl_fx.cli import main

if __name__ == "__main__":
    main()
