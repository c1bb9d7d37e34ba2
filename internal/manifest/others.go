package manifest

// This file lends the readers of other people's formats what they have in common with manifests.

// Decode turns a file as any editor saves it into UTF-8 whose lines end in \n. A problem has no File yet.
func Decode(data []byte) (string, *Problem) { return decode(data) }

// ScreenYAML refuses a text that would cost the YAML parser too much.
func ScreenYAML(text string) *Problem { return screen(text) }

// ExplainYAML puts the YAML parser's error about text in a user's words.
func ExplainYAML(err error, text string) *Problem { return explainSyntax(err, text) }

// Lookalike finds a curly quote or an invisible space in text that is not quoted.
func Lookalike(text string) *Problem { return findLookalike(text) }

// Printable escapes whatever a terminal would act on or not show, line ends too.
func Printable(text string) string { return printable(text) }
