import os
import sys

# `python -m` puts the current folder first, where a workspace's own files could pass for our imports.
if os.path.isdir(sys.path[0]) and os.path.samefile(sys.path[0], "."):
    del sys.path[0]

from tenuto.cli.main import main

main()
