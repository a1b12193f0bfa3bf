import sys

from needlepath_contract._cli import main

sys.exit(main())
