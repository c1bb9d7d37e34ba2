package cli

// Quietly keeps an error's exit code, for a command that has reported the error in a way of its own.
func Quietly(err error) error { return &exitError{code: exitCode(withCode(err))} }
