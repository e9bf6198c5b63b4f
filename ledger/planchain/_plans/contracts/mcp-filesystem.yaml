# The reference MCP filesystem server. It starts a relative path in a folder of its own, so the gateway sends full ones.
tools:
  read_file: {read: path}
  read_text_file: {read: path}
  read_media_file: {read: path}
  read_multiple_files: {read: paths}
  get_file_info: {read: path}
  list_directory: {read: path}
  list_directory_with_sizes: {read: path}
  directory_tree: {read: path}
  search_files: {read: path}
  write_file: {write: path}
  edit_file: {read: path, write: path}  # it answers with the lines around the change
  create_directory: {write: path}
  move_file:
    read: {arg: source, recursive: true}
    write: [{arg: source, recursive: true}, {arg: destination, recursive: true}]
  list_allowed_directories: {harmless: true}
