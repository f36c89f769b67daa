"""Fields as pictures. The viewer shares `style`, and the report `panels` too."""
