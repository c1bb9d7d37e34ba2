package importer

import (
	"fmt"
	"io"
	"regexp"
	"sync"

	"github.com/compose-spec/compose-go/v2/template"
	"github.com/sirupsen/logrus"
)

// composeLog guards the one logger of the process, to which compose-go sends its warnings.
var composeLog sync.Mutex

type warnings []string

func (*warnings) Levels() []logrus.Level { return logrus.AllLevels }

func (w *warnings) Fire(entry *logrus.Entry) error {
	*w = append(*w, entry.Message)
	return nil
}

// unsetWarning is the only sign that a variable became empty: a lookup is not told whether there is a default.
var unsetWarning = regexp.MustCompile(`^The "(\w+)" variable is not set`)

// captureWarnings calls compose-go, and returns the variables that it would have logged as not set. It turns a panic
// into an error, since compose-go panics on some values of the wrong type.
func captureWarnings(call func() error) (unset map[string]bool, err error) {
	composeLog.Lock()
	defer composeLog.Unlock()
	var captured warnings
	logger := logrus.StandardLogger()
	hooks := logrus.LevelHooks{}
	hooks.Add(&captured)
	defer logger.ReplaceHooks(logger.ReplaceHooks(hooks))
	defer logger.SetOutput(logger.Out)
	logger.SetOutput(io.Discard)
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("a value is not of the type that its key takes (%v)", cause)
		}
	}()
	err = call()
	unset = map[string]bool{}
	for _, warning := range captured {
		// The others are about spellings that are out of date, and lose nothing.
		if match := unsetWarning.FindStringSubmatch(warning); match != nil {
			unset[match[1]] = true
		}
	}
	return unset, err
}

// substitute fills in a text's variables, and logs nothing.
func substitute(text string, lookUp template.Mapping) (filled string, err error) {
	_, err = captureWarnings(func() (err error) {
		filled, err = template.Substitute(text, lookUp)
		return err
	})
	return filled, err
}
