from open3dlike.cli import main

raise SystemExit(main())
