import sys

from idxverify.cli import main

sys.exit(main())
