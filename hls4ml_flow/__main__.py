from hls4ml_flow.cli import main

raise SystemExit(main())
