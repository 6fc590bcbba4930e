from symbayes.cli import main

raise SystemExit(main())
