from jink.cli import main

raise SystemExit(main())
