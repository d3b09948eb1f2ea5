"""Reading files: audio, spreadsheets, folders and downloads."""
