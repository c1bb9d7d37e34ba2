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

// ExitCode returns the exit code for a command's outcome. It prints the error for status to show.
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

// ReadRoster reads the list of members from a member's $BELAY_FILES.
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

// StopsFor reports whether a guard is run for a stop with this reason.
func StopsFor(reason model.StopReason) bool { return os.Getenv("BELAY_STOP_REASON") == reason.Word() }

// SkipsQuorumCheck reports whether a member may stop although the others are no majority. With fewer than three, a
// wait for one would never end. A drain of one of two is still checked, because it would take the other down for as
// long as it lasts.
func SkipsQuorumCheck(members int32) bool {
	return members == 1 || members == 2 && StopsFor(model.StopReason_STOP_REASON_RESTART)
}

// ListFolder returns the sorted names in the folder whose path has these parts. It has none if it cannot be read.
func ListFolder(parts ...string) (names []string) {
	entries, _ := os.ReadDir(filepath.Join(parts...))
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}
