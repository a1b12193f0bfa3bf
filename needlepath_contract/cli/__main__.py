import sys

from needlepath_contract.cli import main

sys.exit(main())
