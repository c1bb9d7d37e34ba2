// Package membercmd is what the commands of every compiled kind's members have in common: how they end, how they
// learn of their peers, and what they do as a container's first process. It knows no particular kind.
package membercmd

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/belay-run/belay/internal/core/model"
)

// ExitCode is that of a command which has ended with an error or with none. It prints the error for status to show.
func ExitCode(err error) int {
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() > 0 {
		return exit.ExitCode() // The program has printed why.
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return 0
}

// ReadRoster reads the one in a member's folder of files.
func ReadRoster(files string) (roster model.Roster, _ error) {
	text, err := os.ReadFile(filepath.Join(files, model.MembersFile))
	if err == nil {
		err = json.Unmarshal(text, &roster)
	}
	if err != nil {
		return model.Roster{}, fmt.Errorf("cannot read the list of members: %w", err)
	}
	return roster, nil
}

// WriteAbout leaves the line that status shows beside the member.
func WriteAbout(format string, args ...any) error {
	return os.WriteFile(os.Getenv("BELAY_ABOUT"), fmt.Appendf(nil, format+"\n", args...), 0o600)
}

// ShellQuote makes a text one word in a file that a start script reads.
func ShellQuote(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
