from kbake.cli.main import main

raise SystemExit(main())
