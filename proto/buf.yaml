version: v2
lint:
  use: [STANDARD]
  # Diego chose these names.
  ignore_only:
    ENUM_VALUE_PREFIX: [diego/bbs]
    ENUM_VALUE_UPPER_SNAKE_CASE: [diego/bbs]
    ENUM_ZERO_VALUE_SUFFIX: [diego/bbs]
breaking:
  use: [FILE]
  # The generated Go packages are internal, so no program imports them.
  except: [FILE_SAME_GO_PACKAGE]
