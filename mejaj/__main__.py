"""`python -m mejaj`"""

from mejaj.cli import main

if __name__ == "__main__":
    main()
