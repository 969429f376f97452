from fastevals.cli import main

raise SystemExit(main())
