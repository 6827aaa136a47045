"""Keep results and bakes at the playhead's frame, whoever moves it."""
