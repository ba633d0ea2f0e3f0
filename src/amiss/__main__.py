import sys

from amiss.cli import main

sys.exit(main())
