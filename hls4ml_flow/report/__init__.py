"""What a build folder says about itself: its verdict, its page and its manifest."""
