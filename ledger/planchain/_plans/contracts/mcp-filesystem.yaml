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

# What the tools take, so that a restriction on anything else is an error.
arguments:
  create_directory: [path]
  directory_tree: [path, excludePatterns]
  edit_file: [path, edits, dryRun]
  get_file_info: [path]
  list_directory: [path]
  list_directory_with_sizes: [path, sortBy]
  move_file: [source, destination]
  read_file: [path, head, tail]
  read_media_file: [path]
  read_multiple_files: [paths]
  read_text_file: [path, head, tail]
  search_files: [path, pattern, excludePatterns]
  write_file: [path, content]
