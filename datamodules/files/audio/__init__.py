"""From audio and video files to samples."""
